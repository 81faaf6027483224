//! Numbers, times and plans in words, for the terminal and the page alike.

use std::borrow::Borrow;

use tidemark_core::clock::Timestamp;
use tidemark_core::control::Load;
use tidemark_core::rollback::Plan;

/// With thousands separated.
pub fn count(number: impl Borrow<i64>) -> String {
    let (digits, mut text) = (number.borrow().to_string(), String::new());
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) && text != "-" {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub fn count_if(number: impl Borrow<Option<i64>>) -> String {
    number.borrow().map(count).unwrap_or_default()
}

pub fn bytes(number: impl Borrow<i64>) -> String {
    indicatif::HumanBytes(number.borrow().unsigned_abs()).to_string()
}

pub fn time(at: impl Borrow<Timestamp>) -> String {
    at.borrow().format("%F %T%.f UTC").to_string()
}

/// To the second.
pub fn clock(at: impl Borrow<Timestamp>) -> String {
    at.borrow().format("%F %T").to_string()
}

pub fn watermark(mark: &Option<String>) -> &str {
    mark.as_deref().unwrap_or("NULL")
}

pub fn load_state(load: &Load) -> String {
    if load.rolled_back_by.is_some() {
        "rolled back".to_owned()
    } else {
        load.status.to_string().to_lowercase()
    }
}

/// What a rollback will do, as labels with their values.
pub fn plan_facts(plan: &Plan) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Moment", time(plan.moment)),
        ("Rows to remove", count(plan.rows_to_remove)),
        ("Rows to reopen", count(plan.rows_to_reopen)),
    ];
    let optional = [
        ("Surrogate keys to remove", plan.surrogate_keys_to_remove),
        ("Archived rows to restore first", plan.rows_to_restore),
        ("Staged rows to discard", plan.staged_rows_to_discard),
    ];
    facts
        .extend(optional.into_iter().filter(|(_, rows)| *rows > 0).map(|(label, rows)| (label, count(rows))));
    facts.push(("Watermark before", watermark(&plan.watermark_before).to_owned()));
    facts.push(("Watermark after", watermark(&plan.watermark_after).to_owned()));
    facts
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_separated() {
        assert_eq!(
            [0, 999, 1000, -123_456, 1_234_567].map(super::count),
            ["0", "999", "1,000", "-123,456", "1,234,567"]
        );
    }
}
