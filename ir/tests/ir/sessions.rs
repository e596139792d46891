//! What a session owns, and when it lets go.

use std::sync::Arc;

use bytes::Bytes;
use ir::{Attr, Loc, Located, Session, Type};

use crate::{chains, numbers, steps};

#[test]
fn a_kept_module_moves_between_threads_with_its_session() {
    let mut session = Session::new();
    let kept = session.enter(|cx| cx.keep(chains(cx, 1, 2)));
    let elsewhere = std::thread::spawn(move || session.enter(|cx| numbers(cx.module(kept).funcs()[0])));
    assert_eq!(elsewhere.join().unwrap(), [0, 1]);
}

#[test]
#[should_panic(expected = "was not kept for this code")]
fn a_kept_module_is_of_no_use_in_another_session() {
    let kept = Session::new().enter(|cx| cx.keep(chains(cx, 1, 1)));
    Session::new().enter(|cx| _ = cx.module(kept));
}

#[test]
fn dropping_a_session_lets_go_of_its_constants() {
    let weights: Arc<[u8]> = (0..1 << 16).map(|index| index as u8).collect();
    let (mut session, data) = (Session::new(), Bytes::from_owner(weights.clone()));
    session.enter(|cx| {
        let value = Attr::dense(Type::tensor(Some(&[1 << 16]), Type::int(cx, 8)), data).unwrap();
        chains(cx, 1, 1).set_attr("value", value);
    });
    assert_eq!(Arc::strong_count(&weights), 2);
    drop(session);
    assert_eq!(Arc::strong_count(&weights), 1);
}

#[test]
fn warnings_stay_in_their_session_and_are_counted() {
    let (mut session, mut other) = (Session::new(), Session::new());
    session.enter(|cx| {
        for (op, node) in steps(chains(cx, 1, 2).funcs()[0]).into_iter().zip(["a", "b"]) {
            op.set_loc(Loc::node(cx, node));
            op.warn("is odd");
        }
    });
    assert!(other.take_warnings().is_empty());
    let warnings = session.take_warnings();
    drop(session);
    let sentences: Vec<String> = warnings.iter().map(|warning| warning.sentence()).collect();
    assert_eq!(sentences, ["test.step (node 'a') is odd (2 ops in all)"]);
}
