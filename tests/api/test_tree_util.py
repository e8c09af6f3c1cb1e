import collections
import dataclasses
import operator

import pytest

import plait
from plait import tree, tree_util
from plait.tree_util import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

Point = collections.namedtuple("Point", "x y")
NESTED = {"b": [1, (2, None)], "a": Point(3, {"z": 4, "y": 5}), "c": ()}


@tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Layer:
    weight: float
    bias: float
    name: str = dataclasses.field(default="layer", metadata={"static": True})
    power: int = tree.static(default=2)


@tree_util.register_pytree_node_class
@dataclasses.dataclass
class Bag:
    items: list

    def tree_flatten(self):
        return self.items, None

    @classmethod
    def tree_unflatten(cls, static, children):
        return cls(list(children))


@tree_util.register_pytree_with_keys_class
@dataclasses.dataclass
class Box:
    inside: object

    def tree_flatten_with_keys(self):
        return iter([(GetAttrKey("inside"), self.inside)]), None

    @classmethod
    def tree_unflatten(cls, static, children):
        return cls(*children)


def test_dicts_flatten_in_sorted_order_and_none_has_no_leaves():
    leaves, treedef = tree.flatten(NESTED)
    assert leaves == tree.leaves(NESTED) == [3, 5, 4, 1, 2]
    assert tree.unflatten(treedef, iter(leaves)) == NESTED
    assert tree.structure({"a": 0, "b": 0}) == tree.structure({"b": 1, "a": 1})
    assert isinstance(treedef, tree_util.PyTreeDef)
    with pytest.raises(plait.ShapeError, match="5 leaves, not 1"):
        tree.unflatten(treedef, [1])


def test_map_takes_subtrees_from_the_other_trees():
    assert tree.map(lambda a, b: (a, b), [1, None], [[2, 3], None]) == [(1, [2, 3]), None]
    assert tree.map(str, [None, 1], is_leaf=lambda x: x is None) == ["None", "1"]


@pytest.mark.parametrize("other", [[1], (1, 2), {"a": 1}, 3, None])
def test_map_refuses_another_structure(other):
    with pytest.raises(plait.ShapeError, match="does not extend"):
        tree.map(operator.add, [1, 2], other)


def test_reductions():
    words = ["a", ("b", "c"), {"k": "d"}, "e"]
    assert tree.reduce(operator.add, words) == "abcde"
    assert tree.reduce(operator.add, words, "_") == "_abcde"
    assert tree.reduce_associative(lambda a, b: f"({a}{b})", words) == "(((ab)(cd))e)"
    assert tree.reduce_associative(operator.add, None, identity=0) == 0
    assert tree.all([1, (True,)]) and not tree.all([1, (0,)])
    for reduce in (tree.reduce, tree.reduce_associative):
        with pytest.raises(TypeError, match="without leaves"):
            reduce(operator.add, [])


def test_broadcast_and_transpose():
    assert tree.broadcast((1, 2), ([0, 0], {"a": 0})) == ([1, 1], {"a": 2})
    outer, inner = tree.structure([0, 0]), tree.structure(Layer(0, 0))
    assert tree.transpose(outer, inner, [Layer(1, 2), Layer(3, 4)]) == Layer([1, 3], [2, 4])
    assert tree.transpose(tree.structure([]), inner, []) == Layer([], [])
    with pytest.raises(plait.ShapeError):
        tree.transpose(outer, None, [(1, 2), (3,)])


def test_questions_about_structures():
    parts = [tree.structure(Layer(0, 0)), tree.structure(0)]
    whole = tree_util.treedef_tuple(parts)
    assert whole == tree.structure((Layer(0, 0), 0))
    assert tree_util.treedef_children(whole) == parts
    assert [tree_util.treedef_is_leaf(tree.structure(x)) for x in (0, None, [0])] == [1, 1, 0]
    assert tree_util.all_leaves([1, "a"]) and not tree_util.all_leaves([1, Box(1)])
    assert [tree_util.is_tree_node(t) for t in (dict, Point, Box, str)] == [1, 1, 1, 0]


def test_paths_name_every_kind_of_node():
    value = {"k": [Point(Layer(1, 2), None), Bag([3, 4, Box(5)])]}
    pairs, treedef = tree.flatten_with_path(value)
    assert treedef == tree.structure(value) and hash(treedef) == hash(tree.structure(value))
    assert treedef.unflatten(leaf for _, leaf in pairs) == value
    assert pairs[0][0] == (DictKey("k"), SequenceKey(0), GetAttrKey("x"), GetAttrKey("weight"))
    last = pairs[-1][0]
    assert last[2:] == (FlattenedIndexKey(2), GetAttrKey("inside"))
    assert tree_util.keystr(last) == "['k'][1][<flat index 2>].inside"
    assert tree_util.keystr(last, simple=True, separator="/") == "k/1/2/inside"


def test_paths_agree_with_jax():
    jax = pytest.importorskip("jax")
    ours = [(tree_util.keystr(path), x) for path, x in tree.leaves_with_path(NESTED)]
    assert ours == [(jax.tree_util.keystr(p), x) for p, x in jax.tree.leaves_with_path(NESTED)]


def test_is_leaf_can_look_at_the_path():
    mapped = tree.map_with_path(
        lambda path, x, y: (tree_util.keystr(path), x, y),
        [[1], [2]],
        [[3], [4]],
        is_leaf=lambda path, _: path == (SequenceKey(0),),
        is_leaf_takes_path=True,
    )
    assert mapped == [("[0]", [1], [3]), [("[1][0]", 2, 4)]]


def test_static_fields_reach_compiled_code_as_python_values():
    slope = plait.jit(plait.grad(lambda a: a.weight**a.power + len(a.name) * a.bias))
    assert tree.map(float, slope(Layer(3.0, 1.0))) == Layer(6.0, 5.0)
    assert tree.map(float, slope(Layer(3.0, 1.0, "ab", 3))) == Layer(27.0, 2.0, "ab", 3)


def test_errors_name_a_dataclass_field():
    with pytest.raises(plait.DTypeError, match=r"\.bias must be an array"):
        plait.jit(lambda layer: layer)(Layer(1.0, "text"))


def test_explicit_fields_are_checked():
    @dataclasses.dataclass
    class Three:
        a: int
        b: int
        c: int = 7

    with pytest.raises(plait.ArgumentError, match="both"):
        tree_util.register_dataclass(Three, data_fields=["a"])
    with pytest.raises(plait.ArgumentError, match="once"):
        tree_util.register_dataclass(Three, ["a"], ["b"])
    tree_util.register_dataclass(Three, ["b"], ["a"], drop_fields=["c"])
    assert tree.map(operator.neg, Three(1, 2, 3)) == Three(1, -2, 7)
    with pytest.raises(plait.ArgumentError, match="already"):
        tree_util.register_static(Three)


def test_registration_by_functions():
    plain, keyed = (dataclasses.make_dataclass(name, ["value"]) for name in ("Plain", "Keyed"))
    tree_util.register_pytree_node(plain, lambda n: ([n.value], None), lambda _, c: plain(*c))
    tree_util.register_pytree_with_keys(
        keyed, lambda n: ([("mine", n.value)], None), lambda _, c: keyed(*c)
    )
    paths = tree.map_with_path(lambda path, _: path, plain(keyed(1)))
    assert paths == plain(keyed((FlattenedIndexKey(0), "mine")))


def test_static_classes_and_partials_pass_through_jit():
    @tree_util.register_static
    class Mode(str):
        pass

    apply = plait.jit(lambda f, mode, x: f(x) if mode == "on" else x)
    triple = tree_util.Partial(operator.mul, 3.0)
    assert tree.leaves((triple, Mode("on"))) == [3.0]
    assert [float(apply(triple, Mode(mode), 2.0)) for mode in ("on", "off")] == [6.0, 2.0]
