//! The JSON in which the host hands over a queue message.

use serde_json::Value;
use tidemark_core::run::Message;
use tidemark_core::{Error, Result};

/// The trigger's `name` in function.json.
const BINDING: &str = "message";

/// The host encodes a message's text as a JSON string twice, where its documentation shows once.
pub fn message(body: &str) -> Result<Message> {
    let unreadable = |error: serde_json::Error| {
        Error::invalid(format!("the queue message is not one of Tidemark's: {error}"))
    };
    let envelope: Value = serde_json::from_str(body).map_err(unreadable)?;
    let mut data = envelope["Data"][BINDING].clone();
    for _ in 0..2 {
        if let Value::String(text) = &data {
            data = serde_json::from_str(text).map_err(unreadable)?;
        }
    }
    serde_json::from_value(data).map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_read_however_often_it_was_encoded() {
        let sent = Message { run: uuid::Uuid::from_u128(7), task: Some(3), turn: 2 };
        let once = json!(json!(sent).to_string());
        for data in [json!(sent), json!(once.to_string()), once] {
            assert_eq!(
                message(&json!({ "Data": { "message": data }, "Metadata": {} }).to_string()).unwrap(),
                sent
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]
        #[test]
        fn anything_else_is_refused_for_good(junk in r#"(\{"Data":|\{"message":|"run":|["\\\[\]{},:0é]|null){0,12}"#, depth in 0..400usize) {
            for body in [junk.clone(), "[".repeat(depth), json!({ "Data": { "message": junk } }).to_string()] {
                assert!(message(&body).unwrap_err().is_permanent());
            }
        }
    }
}
