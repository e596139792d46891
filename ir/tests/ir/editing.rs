//! Changing ops on one thread.

use ir::{Attr, Block, Builder, Name, Op, Session, SymbolTable};

use crate::{chains, numbers, steps, symbols};

#[test]
fn an_erased_op_is_stale_and_still_readable() {
    Session::new().enter(|cx| {
        let func = chains(cx, 1, 3).funcs()[0];
        let [first, second, third] = steps(func)[..] else { panic!() };
        second.replace_with([first.result(0)]);
        assert!(second.is_erased() && second.num_operands() == 0);
        assert_eq!(second.int_attr("number"), Some(1));
        assert_eq!(first.users()[..], [third]);
        assert_eq!(numbers(func), [0, 2]);
    });
}

#[test]
fn a_walk_skips_what_its_visitor_erases() {
    Session::new().enter(|cx| {
        let mut visited = Vec::new();
        chains(cx, 1, 4).walk(|op| {
            visited.extend(op.int_attr("number"));
            if let Some(next) = op.next().filter(|next| next.has_attr("number")) {
                next.replace_with(op.results());
            }
        });
        assert_eq!(visited, [0, 2]);
    });
}

#[test]
fn ops_are_found_by_name_at_any_depth() {
    Session::new().enter(|cx| {
        let module = chains(cx, 3, 300);
        let named = |name| module.find_named(&[Name::new(cx, "test.absent"), Name::new(cx, name)]);
        assert_eq!(named("test.step"), Vec::from_iter(module.funcs().into_iter().flat_map(steps)));
        assert_eq!(named("builtin.module"), [module.op()]);
        assert_eq!(named("test.absent"), []);
        assert_eq!(module.find_all(|_| true).len(), 1 + 3 * 302);
    });
}

#[test]
fn a_rare_op_is_found_where_it_is_now() {
    Session::new().enter(|cx| {
        let module = chains(cx, 2, 3);
        let (first, second) = (module.funcs()[0], module.funcs()[1]);
        let rare_in = |outer: Op<'_>| outer.find_named(&[Name::new(outer.cx(), "test.rare")]).len();
        let counts = || [module.op(), first.op(), second.op()].map(rare_in);
        let rare = Builder::before(steps(first)[0]).op("test.rare").build();
        assert_eq!(counts(), [1, 1, 0]);
        rare.move_after(steps(second)[1]);
        assert_eq!(counts(), [1, 0, 1]);

        // A copy counts once it is in the module, and comes first though it was made last.
        let copy = second.duplicate();
        assert_eq!((counts(), rare_in(copy.op())), ([1, 0, 1], 1));
        copy.move_after(first.op());
        assert_eq!(module.find_named(&[rare.name()]), [steps(copy)[2], rare]);
        copy.erase();
        rare.erase();
        assert_eq!(counts(), [0, 0, 0]);
    });
}

#[test]
fn a_copy_has_values_of_its_own() {
    Session::new().enter(|cx| {
        let module = chains(cx, 1, 2);
        let func = module.funcs()[0];
        let copy = SymbolTable::new(module).insert(func.duplicate());
        steps(copy)[0].set_attr("number", 7i64);
        assert_eq!((numbers(func), numbers(copy)), (vec![0, 1], vec![7, 1]));
        assert_eq!(steps(copy)[0].operand(0), copy.arg(0));
        assert_ne!(symbols(module)[0], symbols(module)[1]);
    });
}

#[test]
fn a_region_captures_what_it_does_not_define() {
    Session::new().enter(|cx| {
        let func = chains(cx, 1, 3).funcs()[0];
        let (ops, inner) = (steps(func), Block::new(cx, []));
        let holder = Builder::after(ops[0]).op("test.holder").region([inner]).build();
        ops[1..].iter().for_each(|op| op.move_to_end(inner));
        assert_eq!(Vec::from_iter(holder.captured_values()), [ops[0].result(0)]);
    });
}

#[test]
fn dictionaries_with_the_same_entries_are_one() {
    Session::new().enter(|cx| {
        let empty = Attr::empty_dict(cx);
        let both = empty.with("b", true).with("a", "text");
        assert_eq!(both, empty.with("a", "text").with("b", false).with("b", true));
        assert_eq!(both.without("a").without("b"), empty);
        assert_eq!(both.to_string(), r#"{a = "text", b = true}"#);
    });
}

#[test]
fn arrays_of_any_length_survive_the_copy_of_a_module() {
    for length in [0, 1, 16, 17, 1000] {
        Session::new().enter(|cx| {
            let module = chains(cx, 1, 2);
            let counting_from = |first: i64| Attr::array(cx, first..first + length);
            module.set_attr("sym_name", "named");
            module.set_attr("list", counting_from(0));
            steps(module.funcs()[0])[0].set_attr("list", counting_from(1));
            steps(module.funcs()[0])[1].set_attr("list", counting_from(2));
            let lists = module.duplicate().find_all(|_| true).into_iter().filter_map(|op| op.attr("list"));
            assert_eq!(Vec::from_iter(lists), [0, 1, 2].map(counting_from));
        });
    }
}

#[test]
#[should_panic(expected = "into itself")]
fn an_op_cannot_move_into_itself() {
    Session::new().enter(|cx| {
        let func = chains(cx, 1, 1).funcs()[0];
        func.move_to_end(func.body());
    });
}

#[test]
#[should_panic(expected = "no such operand")]
fn positions_are_checked() {
    Session::new().enter(|cx| _ = steps(chains(cx, 1, 1).funcs()[0])[0].operand(1));
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "no attribute is called 'numbre'")]
fn a_misspelt_attribute_fails() {
    let mut session = Session::with_attribute_names(|name| name != "numbre");
    session.enter(|cx| steps(chains(cx, 1, 1).funcs()[0])[0].has_attr("numbre"));
}
