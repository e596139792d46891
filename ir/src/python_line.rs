//! Finds the user's own line in the Python stack that made an op.

use crate::Position;

/// Whose code a file holds, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Author {
    User,
    /// An installed package that may hold the model, such as `transformers`.
    Package,
}

/// The innermost of the frames that is in the user's own code, or else in a package other than TensorFlow and Keras.
/// The frames come innermost first. Python states no columns, so the result has none.
pub fn users_line(frames: impl IntoIterator<Item = Position>) -> Option<Position> {
    let with_author = frames.into_iter().filter_map(|frame| Some((author(&frame.file)?, frame)));
    let (_, frame) = with_author.min_by(|a, b| a.0.cmp(&b.0))?;
    Some(Position { column: 0, ..frame })
}

/// `None` for the code of TensorFlow, Keras or Python itself, and for a file that is not Python.
fn author(file: &str) -> Option<Author> {
    // A notebook's cell and a prompt have names such as `<stdin>`.
    if file.starts_with('<') {
        let is_pythons_own = file.starts_with("<frozen") || file.starts_with("<embedded");
        return if is_pythons_own { None } else { Some(Author::User) };
    }
    let parts: Vec<&str> = file.split(['/', '\\']).collect();
    let is_generated = parts.last().is_some_and(|name| name.starts_with("__autograph_generated_file"));
    let is_framework = parts
        .windows(2)
        .any(|pair| matches!(pair, ["tensorflow" | "tensorflow_core", "python"] | ["keras" | "tf_keras", "src"]));
    if !file.ends_with(".py") || is_generated || is_framework {
        return None;
    }
    match parts.iter().rposition(|part| matches!(*part, "site-packages" | "dist-packages")) {
        Some(folder) => {
            let runs_or_traces =
                ["tensorflow", "tensorflow_estimator", "keras", "tf_keras", "absl", "IPython", "ipykernel"];
            let is_tool = parts.get(folder + 1).is_some_and(|package| runs_or_traces.contains(package));
            if is_tool { None } else { Some(Author::Package) }
        }
        None if parts.windows(2).any(|pair| pair[0] == "lib" && pair[1].starts_with("python3")) => None,
        None => Some(Author::User),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(files: &[&'static str]) -> Option<String> {
        users_line(files.iter().map(|&file| Position { file: file.into(), line: 1, column: 1 }))
            .map(|line| line.file.to_string())
    }

    #[test]
    fn the_innermost_frame_of_the_user_wins() {
        let tensorflow = "env/lib/python3.11/site-packages/tensorflow/python/ops/math_ops.py";
        let keras = r"C:\env\Lib\site-packages\keras\src\layers\layer.py";
        let package = "env/lib/python3.11/site-packages/transformers/modeling_tf_bert.py";
        let python = "usr/lib/python3.11/threading.py";
        assert_eq!(chosen(&[tensorflow, keras, package, "layer.py", "main.py"]).as_deref(), Some("layer.py"));
        assert_eq!(chosen(&[tensorflow, package, keras, python, "<frozen runpy>"]).as_deref(), Some(package));
        assert_eq!(
            chosen(&["tmp/__autograph_generated_filex1.py", "<ipython-input-3>"]).as_deref(),
            Some("<ipython-input-3>")
        );
        assert_eq!(chosen(&[tensorflow, keras, python, "earlier.mlir"]).as_deref(), None);
    }
}
