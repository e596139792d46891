//! The attributes of the `tf_type` dialect, which MLIR stores as text.

use ir::{Attr, AttrView, DYNAMIC, Memo};
use itertools::Itertools;

use crate::{DType, Tensor, TfType};

/// `#tf_type.shape<2x?>`; `None` gives `#tf_type.shape<*>`.
pub fn shape(sizes: Option<&[i64]>) -> Attr {
    let size = |&size: &i64| if size < 0 { "?".to_owned() } else { size.to_string() };
    let text = sizes.map_or_else(|| "*".to_owned(), |sizes| sizes.iter().map(size).join("x"));
    Attr::opaque("tf_type", format!("shape<{text}>"), None)
}

/// `#tf_type.func<@name, {...}>`: a function with attributes. An empty name refers to none.
pub fn func(name: &str, attributes: Attr) -> Attr {
    let callee = if name.is_empty() { Attr::from("") } else { Attr::symbol(name) };
    Attr::opaque("tf_type", format!("func<{callee}, {attributes}>"), None)
}

/// The text between the brackets of `#tf_type.NAME<...>`.
fn body(attr: Attr, name: &str) -> Option<&'static str> {
    let AttrView::Opaque { dialect: "tf_type", data, .. } = attr.view() else { return None };
    std::str::from_utf8(data).ok()?.strip_prefix(name)?.strip_prefix('<')?.strip_suffix('>')
}

/// TensorFlow's view of an attribute.
pub trait TfAttr: Copy {
    fn as_attr(self) -> Attr;

    /// A shape attribute: `Some(None)` if it is unranked.
    fn as_shape(self) -> Option<Option<&'static [i64]>> {
        type Shape = Option<Option<&'static [i64]>>;
        thread_local!(static SHAPES: Memo<Attr, Shape> = const { Memo::new() });
        let decode = || {
            let text = body(self.as_attr(), "shape")?;
            let sizes = text.split_terminator('x').map(|size| size.parse().unwrap_or(DYNAMIC));
            Some((text != "*").then(|| &*sizes.collect_vec().leak()))
        };
        SHAPES.with(|memo| memo.get(self.as_attr(), decode))
    }

    /// The name and the dictionary of a `#tf_type.func`.
    fn as_func(self) -> Option<(&'static str, Attr)> {
        let parts = crate::read_attr(&format!("[{}]", body(self.as_attr(), "func")?)).ok()?.as_array()?;
        Some((parts.first()?.as_symbol().unwrap_or_default(), *parts.get(1)?))
    }

    fn as_dtype(self) -> Option<DType> {
        Attr::as_type(self.as_attr()).map(TfType::dtype)
    }

    /// A numeric constant.
    fn as_tensor(self) -> Option<Tensor> {
        Tensor::from_attr(self.as_attr())
    }
}

impl TfAttr for Attr {
    fn as_attr(self) -> Attr {
        self
    }
}
