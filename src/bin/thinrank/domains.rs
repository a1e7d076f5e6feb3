//! `--bounds` and `--wrap`: the values that estimates of each column may take.

use anyhow::{Context, Result, ensure};
use thinrank::{Domain, Real};

use crate::io::Layout;

/// A column selector, or `None` for every column, with its domain.
type Assignment = (Option<String>, Domain<f64>);

#[derive(clap::Args)]
pub struct DomainOptions {
    /// Keep a column's estimates in a range; either limit may be empty, and without NAME= it
    /// applies to all columns (may be repeated) [default: 0 is a limit if readings stop there]
    #[arg(long, value_name = "NAME=MIN:MAX", allow_hyphen_values = true, value_parser = parse_bounds)]
    bounds: Vec<Assignment>,
    /// Treat a column as an angle with this period, such as heading=360 (may be repeated)
    #[arg(long, value_name = "NAME=PERIOD", value_parser = parse_wrap)]
    wrap: Vec<Assignment>,
}

impl DomainOptions {
    /// One domain for each numeric column.
    pub fn resolve<T: Real>(&self, layout: &Layout) -> Result<Vec<Domain<T>>> {
        let convert = |domain| match domain {
            Domain::Automatic => Domain::Automatic,
            Domain::Interval { min, max } => {
                Domain::Interval { min: T::from_f64(min), max: T::from_f64(max) }
            }
            Domain::Circular { period } => Domain::Circular { period: T::from_f64(period) },
        };
        Ok(self.resolve_f64(layout)?.into_iter().map(convert).collect())
    }

    fn resolve_f64(&self, layout: &Layout) -> Result<Vec<Domain<f64>>> {
        let (mut named, mut default) = (vec![None; layout.width], Domain::Automatic);
        for (selector, domain) in self.bounds.iter().chain(&self.wrap) {
            let Some(selector) = selector else {
                default = *domain;
                continue;
            };
            for column in layout.select_numeric(selector).context("--bounds or --wrap")? {
                let is_first = named[column].replace(*domain).is_none();
                ensure!(is_first, "--bounds and --wrap name {} twice", layout.describe(column));
            }
        }
        Ok(named.into_iter().map(|domain| domain.unwrap_or(default)).collect())
    }
}

fn parse_assignment(text: &str, parse: fn(&str) -> Result<Domain<f64>>) -> Result<Assignment> {
    let (name, value) =
        text.rsplit_once('=').map_or((None, text), |(name, value)| (Some(name), value));
    let domain = parse(value)?;
    domain.check()?;
    Ok((name.map(str::to_owned), domain))
}

fn parse_bounds(text: &str) -> Result<Assignment> {
    parse_assignment(text, |range| {
        let (min, max) =
            range.split_once(':').context("expected NAME=MIN:MAX, such as rh=0:100")?;
        let parse =
            |limit: &str, default| if limit.is_empty() { Ok(default) } else { limit.parse() };
        Ok(Domain::Interval {
            min: parse(min, f64::NEG_INFINITY)?,
            max: parse(max, f64::INFINITY)?,
        })
    })
}

fn parse_wrap(text: &str) -> Result<Assignment> {
    parse_assignment(text, |period| {
        Ok(Domain::Circular {
            period: period.parse().context("expected NAME=PERIOD, such as heading=360")?,
        })
    })
}
