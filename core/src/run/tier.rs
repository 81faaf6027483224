//! Raising the database's tier for a run, and putting it back.
//!
//! Each call looks at the tier as it is and takes one small step, so a dropped connection, a crash
//! or a second caller loses nothing. The previous tier is stored before anything is changed.

use async_trait::async_trait;

use super::Engine;
use crate::control::{Run, RunOptions, StepLog, StepStatus, TierState, filter};
use crate::model::same_name;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Tier {
    pub current: String,
    /// The tier that it is on its way to, if any.
    pub requested: Option<String>,
    pub is_pooled: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TierChange {
    Underway,
    Done,
    Failed(String),
}

#[async_trait]
pub trait Tiers: Send + Sync {
    async fn read(&self) -> Result<Tier>;
    /// Returns what to pass to [`Self::follow`], unless the change is already complete.
    async fn request(&self, tier: &str) -> Result<Option<String>>;
    async fn follow(&self, operation: &str) -> Result<TierChange>;
}

#[derive(Debug, PartialEq)]
pub(super) enum Readiness {
    Ready,
    Waiting,
}

/// `Current` and `Previous`, the defaults, become `None`.
pub(super) fn clean_options(options: &RunOptions, can_scale: bool) -> Result<RunOptions> {
    let clean = |text: &Option<String>, default: &str| {
        let Some(name) =
            text.as_deref().map(str::trim).filter(|name| !name.is_empty() && !same_name(name, default))
        else {
            return Ok(None);
        };
        let upper = name.to_uppercase();
        let name = ["STANDARD_", "PREMIUM_"]
            .iter()
            .find_map(|edition| upper.strip_prefix(edition))
            .unwrap_or(&upper);
        let is_plain =
            name.len() <= 40 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !(name == "BASIC" || name.ends_with(|c: char| c.is_ascii_digit())) {
            return Err(Error::invalid(format!(
                "'{name:.40}' is not a tier; give {default}, or a service objective such as S3, P1 or GP_Gen5_4"
            )));
        }
        if !can_scale {
            return Err(Error::invalid(
                "changing the tier needs the database's Azure resource id; set TIDEMARK_DATABASE_ID",
            ));
        }
        Ok(Some(name.replace("GEN", "Gen").replace("BASIC", "Basic")))
    };
    let (running_tier, revert_to_tier) =
        (clean(&options.running_tier, "Current")?, clean(&options.revert_to_tier, "Previous")?);
    Ok(RunOptions { running_tier, revert_to_tier, ..options.clone() })
}

pub(super) fn is_wanted(run: &Run) -> bool {
    run.options.running_tier.is_some() || run.options.revert_to_tier.is_some()
}

impl Engine {
    fn tiers(&self) -> Result<&dyn Tiers> {
        self.tiers
            .as_deref()
            .ok_or_else(|| Error::failed("this process cannot change tiers; set TIDEMARK_DATABASE_ID"))
    }

    /// Moves on only from the state that the caller saw, so that a slow caller undoes nothing.
    async fn move_tier_state(&self, run: &mut Run, state: TierState, error: Option<String>) -> Result<()> {
        let mut session = self.context.transaction().await?;
        let mut stored: Run = session.lock(run.id).await?;
        if stored.tier_state == run.tier_state {
            let status = if error.is_some() { StepStatus::Failed } else { StepStatus::Succeeded };
            let line = StepLog {
                detail: error.clone().or(run.previous_tier.clone()),
                ..StepLog::new(&format!("Tier {state}")).status(status)
            };
            let (previous_tier, error) = (run.previous_tier.clone(), error.or(stored.error.clone()));
            let moved =
                Run { tier_state: state, tier_operation: None, previous_tier, error, ..stored.clone() };
            session.change(&mut stored, |run| *run = moved).await?;
            self.log_workflow(&mut session, run, line).await?;
            tracing::info!(run = %run.id, event = format!("tier-{state}").replace(' ', "-"), "the tier is {state}");
        }
        *run = stored;
        session.commit().await
    }

    /// One step toward `target`. A change that Azure refuses is a permanent error.
    async fn steer(&self, run: &Run, target: &str) -> Result<Readiness> {
        let tiers = self.tiers()?;
        if let Some(operation) = &run.tier_operation {
            match tiers.follow(operation).await? {
                TierChange::Underway => return Ok(Readiness::Waiting),
                TierChange::Done => return Ok(Readiness::Ready),
                TierChange::Failed(why) => return Err(Error::failed(why)),
            }
        }
        match tiers.read().await? {
            Tier { requested: Some(_), .. } => return Ok(Readiness::Waiting),
            Tier { current, .. } if same_name(&current, target) => return Ok(Readiness::Ready),
            _ => {}
        }
        let operation = tiers.request(target).await?;
        let unmoved = filter("RunId = @P1 AND TierState = @P2").bind(run.id).bind(run.tier_state);
        self.context.session().await?.set::<Run>(vec![("TierOperation", operation.into())], unmoved).await?;
        Ok(Readiness::Waiting)
    }

    /// The tier to come back to: today's, or what it was before an earlier run left it raised.
    async fn previous_tier(&self, options: &RunOptions) -> Result<Option<String>> {
        let tier = self.tiers()?.read().await?;
        if tier.is_pooled {
            return Err(Error::failed(
                "the database is in an elastic pool, which a tier of its own would take it out of; scale the pool instead",
            ));
        }
        let mut targets = options.running_tier.iter().chain(&options.revert_to_tier);
        if let Some(target) =
            targets.find(|target| target.starts_with("HS_") != tier.current.starts_with("HS_"))
        {
            return Err(Error::failed(format!(
                "going from {} to {target} is a migration to or from Hyperscale, which a run could not take back; \
                 name a tier of the same kind",
                tier.current
            )));
        }
        let last: Option<Run> = self
            .context
            .session()
            .await?
            .find(filter("TierState <> 'untouched' ORDER BY StartedAt DESC"))
            .await?;
        let is_left_raised = |run: &Run| {
            run.tier_state == TierState::Stuck
                && run.options.running_tier.as_ref().is_some_and(|raised| same_name(raised, &tier.current))
        };
        let previous =
            last.filter(is_left_raised).and_then(|run| run.previous_tier).unwrap_or(tier.current.clone());
        Ok(tier.requested.is_none().then_some(previous))
    }

    /// A failure becomes the run's error, which fails its tables.
    pub(super) async fn raise_tier(&self, mut run: Run) -> Result<Readiness> {
        if run.tier_state == TierState::Untouched
            && is_wanted(&run)
            && !run.cancel_requested
            && run.error.is_none()
        {
            match self.previous_tier(&run.options).await {
                Ok(None) => return Ok(Readiness::Waiting),
                Ok(previous) => {
                    run.previous_tier = previous;
                    self.move_tier_state(&mut run, TierState::Raising, None).await?;
                }
                Err(error) if error.is_permanent() => {
                    self.move_tier_state(&mut run, TierState::Untouched, Some(error.message)).await?
                }
                Err(error) => return Err(error),
            }
        }
        if run.tier_state != TierState::Raising {
            return Ok(Readiness::Ready);
        }
        // A change that is under way is seen to its end, so that the way back starts from a known tier.
        let is_called_off = run.cancel_requested && run.tier_operation.is_none();
        let outcome = match run.options.running_tier.clone().filter(|_| !is_called_off) {
            Some(target) => self
                .steer(&run, &target)
                .await
                .map_err(|error| error.within(format!("raising the tier to {target}"))),
            None => Ok(Readiness::Ready),
        };
        match outcome {
            Ok(Readiness::Waiting) => return Ok(Readiness::Waiting),
            Err(error) if !error.is_permanent() => return Err(error),
            // Also after a failure, since the way back looks at what the tier really is.
            ended => {
                self.move_tier_state(&mut run, TierState::Raised, ended.err().map(|error| error.message))
                    .await?
            }
        }
        Ok(Readiness::Ready)
    }

    pub(super) async fn revert_tier(&self, mut run: Run) -> Result<Readiness> {
        if !matches!(run.tier_state, TierState::Raised | TierState::Reverting) {
            return Ok(Readiness::Ready);
        }
        match self.lower(&mut run).await {
            Err(error) if error.is_permanent() => {
                tracing::error!(event = "tier-left-raised", "the tier could not be put back: {error}");
                let error = format!(
                    "the tier could not be put back to {}: {error}",
                    run.previous_tier.as_deref().unwrap_or_default()
                );
                self.move_tier_state(&mut run, TierState::Stuck, Some(error)).await?;
                crate::health::refresh(&self.context, &[], None).await.map(|()| Readiness::Ready)
            }
            other => other,
        }
    }

    async fn lower(&self, run: &mut Run) -> Result<Readiness> {
        let target = run.options.revert_to_tier.clone().or(run.previous_tier.clone()).unwrap_or_default();
        if run.tier_state == TierState::Raised {
            let tier = self.tiers()?.read().await?;
            let now = tier.requested.unwrap_or(tier.current);
            let is_ours = !tier.is_pooled
                && run.options.running_tier.as_ref().is_none_or(|raised| same_name(raised, &now));
            self.move_tier_state(
                run,
                if is_ours { TierState::Reverting } else { TierState::LeftAlone },
                None,
            )
            .await?;
        }
        if run.tier_state == TierState::Reverting {
            if self.steer(run, &target).await? == Readiness::Waiting {
                return Ok(Readiness::Waiting);
            }
            self.move_tier_state(run, TierState::Reverted, None).await?;
            crate::health::refresh(&self.context, &[], None).await?;
        }
        Ok(Readiness::Ready)
    }
}
