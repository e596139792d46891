//! Names for the nodes of one graph or function.

use ir::Map;

/// Each name that is taken, with the last suffix that was tried for it.
#[derive(Default)]
pub struct Names(Map<String, usize>);

impl Names {
    /// A new name that TensorFlow accepts, as close to the wanted one as can be.
    pub fn unique(&mut self, wanted: &str) -> String {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_./->".contains(c);
        let wanted = wanted.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        let stem = if wanted.is_empty() { "node".to_owned() } else { wanted.replace(|c| !allowed(c), "_") };
        let mut name = stem.clone();
        while self.0.contains_key(&name) {
            let suffix = self.0.entry(stem.clone()).and_modify(|suffix| *suffix += 1).or_default();
            name = format!("{stem}_{suffix}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}
