//! Transcendental functions that XLA has no primitive for.

use super::prelude::*;
use crate::math::{bessel, error_function, gamma, incomplete, trigonometry};

family! { "special functions":
    Acos => Unary(|x| x.precisely(trigonometry::acos)),
    Acosh => Unary(|x| x.precisely(trigonometry::acosh)),
    Asin => Unary(|x| x.precisely(trigonometry::asin)),
    Asinh => Unary(|x| x.precisely(trigonometry::asinh)),
    Atan => Unary(|x| x.precisely(trigonometry::atan)),
    Atanh => Unary(|x| x.precisely(trigonometry::atanh)),
    Cosh => Unary(|x| x.precisely(trigonometry::cosh)),
    Sinh => Unary(|x| x.precisely(trigonometry::sinh)),
    BesselI0 => Unary(|x| x.precisely(|x| bessel::unscaled(bessel::i0e(x), x))),
    BesselI0e => Unary(|x| x.precisely(bessel::i0e)),
    BesselI1 => Unary(|x| x.precisely(|x| bessel::unscaled(bessel::i1e(x), x))),
    BesselI1e => Unary(|x| x.precisely(bessel::i1e)),
    Erf => Unary(|x| x.precisely(error_function::erf)),
    Erfc => Unary(|x| x.precisely(error_function::erfc)),
    Erfinv => Unary(|x| x.precisely(error_function::erfinv)),
    Ndtri => Unary(|x| x.precisely(error_function::ndtri)),
    Digamma => Unary(|x| x.precisely(gamma::digamma)),
    Lgamma => Unary(|x| x.precisely(gamma::lgamma)),
    Polygamma => Binary(|n, x| [n, x].precisely(|[n, x]| gamma::polygamma(n, x))),
    Zeta => Binary(|s, q| [s, q].precisely(|[s, q]| gamma::zeta(s, q))),
    Igamma => Binary(|a, x| [a, x].precisely(|[a, x]| incomplete::igamma(a, x, false))),
    Igammac => Binary(|a, x| [a, x].precisely(|[a, x]| incomplete::igamma(a, x, true))),
    IgammaGradA => Binary(|a, x| [a, x].precisely(|[a, x]| incomplete::igamma_slope(a, x))),
    RandomGammaGrad => Binary(|a, x| [a, x].precisely(|[a, x]| incomplete::gamma_sample_slope(a, x))),
    Betainc => One(|op| Ok(op.inputs()?.precisely(|[a, b, x]| incomplete::betainc(a, b, x)))),
}
