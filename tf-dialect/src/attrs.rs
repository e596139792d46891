//! The attributes of the `tf_type` dialect, which MLIR stores as text.

use ir::{Attr, AttrView, Context, DYNAMIC};
use itertools::Itertools;

use crate::{DType, Tensor, TfType};

/// `#tf_type.shape<2x?>`; `None` gives `#tf_type.shape<*>`.
pub fn shape<'s>(cx: Context<'s>, sizes: Option<&[i64]>) -> Attr<'s> {
    let size = |&size: &i64| if size < 0 { "?".to_owned() } else { size.to_string() };
    let text = sizes.map_or_else(|| "*".to_owned(), |sizes| sizes.iter().map(size).join("x"));
    Attr::opaque(cx, "tf_type", format!("shape<{text}>"), None)
}

/// `#tf_type.func<@name, {...}>`: a function with attributes. An empty name refers to none.
pub fn func<'s>(name: &str, attributes: Attr<'s>) -> Attr<'s> {
    let cx = attributes.cx();
    let callee = if name.is_empty() { Attr::of(cx, "") } else { Attr::symbol(cx, name) };
    Attr::opaque(cx, "tf_type", format!("func<{callee}, {attributes}>"), None)
}

/// The text between the brackets of `#tf_type.NAME<...>`.
fn body<'s>(attr: Attr<'s>, name: &str) -> Option<&'s str> {
    let AttrView::Opaque { dialect: "tf_type", data, .. } = attr.view() else { return None };
    std::str::from_utf8(data).ok()?.strip_prefix(name)?.strip_prefix('<')?.strip_suffix('>')
}

/// TensorFlow's view of an attribute.
pub trait TfAttr<'s>: Copy {
    /// The attribute that the other methods read.
    fn as_attr(self) -> Attr<'s>;

    /// A shape attribute: `Some(None)` if it is unranked.
    fn as_shape(self) -> Option<Option<&'s [i64]>> {
        let attr = self.as_attr();
        let text = body(attr, "shape")?;
        if text == "*" {
            return Some(None);
        }
        let sizes = || text.split_terminator('x').map(|size| size.parse().unwrap_or(DYNAMIC)).collect_vec();
        let AttrView::IntArray(sizes, _) = attr.derived(|| Some(Attr::i64_array(attr.cx(), &sizes())))?.view() else {
            return None;
        };
        Some(Some(sizes))
    }

    /// The name and the dictionary of a `#tf_type.func`.
    fn as_func(self) -> Option<(&'s str, Attr<'s>)> {
        let (attr, text) = (self.as_attr(), body(self.as_attr(), "func")?);
        let parts = attr.derived(|| crate::read_attr(attr.cx(), &format!("[{text}]")).ok())?.as_array()?;
        Some((parts.first()?.as_symbol().unwrap_or_default(), *parts.get(1)?))
    }

    /// The element type that a type attribute names.
    fn as_dtype(self) -> Option<DType> {
        Attr::as_type(self.as_attr()).map(TfType::dtype)
    }

    /// A numeric constant.
    fn as_tensor(self) -> Option<Tensor<'s>> {
        Tensor::from_attr(self.as_attr())
    }
}

impl<'s> TfAttr<'s> for Attr<'s> {
    fn as_attr(self) -> Attr<'s> {
        self
    }
}
