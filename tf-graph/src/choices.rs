//! The valid choices that an error lists.

use itertools::Itertools;

/// All of a few names, or of many those most like the one that was wanted.
pub fn choices<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 12;
    let mut names: Vec<&str> = names.into_iter().collect();
    let more = names.len().saturating_sub(MOST);
    if more > 0 {
        names.sort_by_cached_key(|name| (-1e6 * strsim::jaro_winkler(name, wanted)) as i32);
    }
    match names.iter().take(MOST).join(", ") {
        list if list.is_empty() => "(none)".to_owned(),
        list if more > 0 => format!("{list} and {more} more"),
        list => list,
    }
}
