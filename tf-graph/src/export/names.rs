//! Names for the nodes of one graph or function.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use ir::Map;

/// Names that are taken, each with its last suffix. With `x` at 2, `x_1` and `x_2` are taken too, and need no entries.
#[derive(Default)]
pub struct Names(Map<String, usize>);

impl Names {
    /// A new name that TensorFlow accepts, as close to the wanted one as can be.
    pub fn unique(&mut self, wanted: &str) -> String {
        while let Some(last) = self.0.get_mut(wanted) {
            *last += 1;
            let name = [wanted, "_", itoa::Buffer::new().format(*last)].concat();
            if !self.0.contains_key(&name) {
                return name;
            }
        }
        self.take_exactly(wanted).unwrap_or_else(|| self.unique(&acceptable(wanted)))
    }

    /// Makes room for more names.
    pub fn reserve(&mut self, count: usize) {
        self.0.reserve(count);
    }

    /// [`Names::unique`] for several, where none that has to change takes a name that another wants.
    pub fn unique_all(&mut self, wanted: Vec<&str>) -> Vec<String> {
        self.0.reserve(wanted.len());
        let exact: Vec<Option<String>> = wanted.iter().map(|&name| self.take_exactly(name)).collect();
        wanted.into_iter().zip(exact).map(|(name, exact)| exact.unwrap_or_else(|| self.unique(name))).collect()
    }

    fn take_exactly(&mut self, name: &str) -> Option<String> {
        if acceptable(name) != name {
            return None;
        }
        let Entry::Vacant(free) = self.0.entry(name.to_owned()) else { return None };
        free.insert(0);
        if self.is_numbered_copy(name) { None } else { Some(name.to_owned()) }
    }

    fn is_numbered_copy(&self, name: &str) -> bool {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &name[stem.len()..];
        let (Some(stem), Ok(number)) = (stem.strip_suffix('_'), digits.parse::<usize>()) else { return false };
        !digits.starts_with('0') && self.0.get(stem).is_some_and(|&last| number <= last)
    }
}

fn acceptable(wanted: &str) -> Cow<'_, str> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b'-' | b'>');
    let wanted = wanted.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    if wanted.is_empty() {
        return "node".into();
    }
    // Unlike `all`, this has no early exit, so it takes many bytes at a time.
    if wanted.bytes().fold(true, |all, byte| all & is_allowed(byte)) {
        return wanted.into();
    }
    wanted.replace(|c| !u8::try_from(c).is_ok_and(is_allowed), "_").into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_given_once_however_it_is_asked_for() {
        let mut names = super::Names::default();
        let wanted = ["x_2", "x", "x", "x", "x_1", "x_1", "x_3", "x_01", "x_0", "x_4", "x", "_x", "", "a b", "a_b"];
        let given = "x_2 x x_1 x_3 x_1_1 x_1_2 x_3_1 x_01 x_0 x_4 x_5 x_6 node a_b a_b_1";
        assert_eq!(wanted.map(|name| names.unique(name)).join(" "), given);
    }
}
