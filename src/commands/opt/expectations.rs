//! `-verify-diagnostics`: comments announce errors. Only lines are compared, since our wording is not tf-opt's.

use ir::{Error, Loc, Located, Position, Result};
use tf_dialect::Source;

const MARK: &str = "expected-error";

/// Succeeds if every error was announced for its line, and there is an error if any was announced. One is enough,
/// because a pass may stop at its first error where TensorFlow's goes on.
pub fn check(source: Source, outcome: Result<()>) -> Result<()> {
    let announced = announced_lines(source);
    match (outcome, announced.first()) {
        (Ok(()), None) => Ok(()),
        (Ok(()), Some(&line)) => Err(Position { file: source.file.into(), line, column: 1 }
            .error("an error was expected here, but there was none")),
        (Err(error), _) => {
            let on_announced_line = |position: &Option<Position>| {
                position.as_ref().is_some_and(|position| announced.contains(&position.line))
            };
            let expected = error.diagnostics().iter().all(|diagnostic| on_announced_line(&diagnostic.place.position));
            if expected {
                Ok(())
            } else {
                Err(Error::note(error, Loc::unknown(), "no `expected-error` comment announces this"))
            }
        }
    }
}

fn announced_lines(source: Source) -> Vec<u32> {
    let text = String::from_utf8_lossy(source.text);
    let lines: Vec<&str> = text.lines().collect();
    let target = |(index, line): (usize, &&str)| {
        let after = line.split_once("//")?.1.split_once(MARK)?.1.trim_start_matches("-re").trim_start();
        let plain = |at: &usize| !lines[*at].contains("expected-");
        let target = match after.strip_prefix('@').map(|place| place.split([' ', '{']).next().unwrap_or_default()) {
            None => index,
            Some("above") => (0..index).rev().find(plain)?,
            Some("below") => (index..lines.len()).find(plain)?,
            Some(offset) => index.checked_add_signed(offset.parse().ok()?)?,
        };
        source.first_line.checked_add(target.try_into().ok()?)
    };
    lines.iter().enumerate().filter_map(target).collect()
}
