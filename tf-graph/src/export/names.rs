//! Names for the nodes of one graph or function.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use ir::Map;

/// Each name that is taken, with the last suffix that was tried for it.
#[derive(Default)]
pub struct Names(Map<String, usize>);

impl Names {
    /// A new name that TensorFlow accepts, as close to the wanted one as can be.
    pub fn unique(&mut self, wanted: &str) -> String {
        let stem = acceptable(wanted);
        while let Some(tried) = self.0.get_mut(&*stem) {
            *tried += 1;
            let name = [&stem, "_", itoa::Buffer::new().format(*tried)].concat();
            if let Entry::Vacant(free) = self.0.entry(name.clone()) {
                free.insert(0);
                return name;
            }
        }
        self.0.insert(stem.to_string(), 0);
        stem.into_owned()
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
        if self.0.contains_key(name) || acceptable(name) != name {
            return None;
        }
        self.0.insert(name.to_owned(), 0);
        Some(name.to_owned())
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
