//! Names for the nodes of one graph or function.

use ir::Map;

/// Each name that is taken, with the last suffix that was tried for it.
#[derive(Default)]
pub struct Names(Map<String, usize>);

impl Names {
    /// A new name that TensorFlow accepts, as close to the wanted one as can be.
    pub fn unique(&mut self, wanted: &str) -> String {
        let stem = acceptable(wanted);
        let mut name = stem.clone();
        while self.0.contains_key(&name) {
            let suffix = self.0.get_mut(&stem).expect("the stem is taken");
            *suffix += 1;
            name = [&stem, itoa::Buffer::new().format(*suffix)].join("_");
        }
        self.0.insert(name.clone(), 0);
        name
    }

    /// [`Names::unique`] for several, where none that has to change takes a name that another wants.
    pub fn unique_all(&mut self, wanted: Vec<&str>) -> Vec<String> {
        let mut exact = Vec::new();
        for &name in &wanted {
            let is_free = !self.0.contains_key(name) && acceptable(name) == name;
            exact.push(if is_free { Some(self.unique(name)) } else { None });
        }
        wanted.into_iter().zip(exact).map(|(name, exact)| exact.unwrap_or_else(|| self.unique(name))).collect()
    }
}

fn acceptable(wanted: &str) -> String {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b'-' | b'>');
    let wanted = wanted.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    if wanted.is_empty() {
        return "node".to_owned();
    }
    // Unlike `all`, this has no early exit, so it takes many bytes at a time.
    if wanted.bytes().fold(true, |all, byte| all & is_allowed(byte)) {
        return wanted.to_owned();
    }
    wanted.replace(|c| !u8::try_from(c).is_ok_and(is_allowed), "_")
}
