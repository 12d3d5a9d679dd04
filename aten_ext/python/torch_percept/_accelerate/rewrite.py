"""Rewrites a method so that its runs of layers and its additions go through `chains`.

    out = self.conv(x)
    out = self.norm(out)            out = start(x, False, self.conv, self.norm)
    x = self.shortcut(x)            x = start(x, False, self.shortcut)
    out += x                        return run(add(out, x, True), self.relu)
    return self.relu(out)

Nothing is traced and nothing is reordered, so branches, loops and side effects stay as they are.
All that has to be shown is that a value between two steps has no other user.
"""

import ast
from collections import Counter
from types import FunctionType
from typing import Any

from torch_percept._accelerate import chains, layers, source
from torch_percept._accelerate.sites import Site

_CHAINS = "_percept_chains"


class Chain(ast.expr):
    """The last step of ... of the first step of `source`."""

    _fields = ("source", "steps")
    source: ast.expr
    steps: list[ast.expr]
    sum: "Sum | None" = None  # its only user, if it may reach that one pending
    is_next = False  # whether nothing runs between the two


class Sum(ast.expr):
    _fields = ("left", "right")
    left: ast.expr
    right: ast.expr
    in_place = False
    operands: tuple[Chain, ...] = ()  # those that may be pending, from the left


def _node(kind: Any, place: ast.AST, *fields: Any) -> Any:
    return ast.copy_location(kind(*fields), place)


def _call(name: str, place: ast.AST, *args: ast.expr | bool) -> ast.Call:
    function = ast.Attribute(ast.Name(_CHAINS, ast.Load()), name, ast.Load())
    values = [ast.Constant(arg) if isinstance(arg, bool) else arg for arg in args]
    return _node(ast.Call, place, function, values, [])


def _dotted(node: ast.expr) -> list[str]:
    """["a", "b"] for a.b, and nothing for what is more than a path."""
    if isinstance(node, ast.Attribute):
        return [*path, node.attr] if (path := _dotted(node.value)) else []
    return [node.id] if isinstance(node, ast.Name) else []


def _mentions(node: ast.AST, name: str) -> int:
    return sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))


_QUIET = (
    *(ast.If, ast.Assign, ast.IfExp, ast.BoolOp, ast.UnaryOp, ast.Compare, ast.Name, ast.Constant),
    *(ast.boolop, ast.unaryop, ast.cmpop, ast.expr_context),
)


def _is_quiet(node: ast.AST) -> bool:
    """Whether it only calls layers and sets variables, and so leaves a norm's state alone."""
    if isinstance(node, Chain):
        return _is_quiet(node.source)
    is_read = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    return (is_read or isinstance(node, _QUIET)) and all(map(_is_quiet, ast.iter_child_nodes(node)))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.FunctionDef, function: FunctionType) -> None:
        code = function.__code__
        self.own, self.globals = code.co_varnames[0], function.__globals__
        self.not_global = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.private = set(code.co_varnames[1:]) - set(code.co_cellvars)
        nodes = list(ast.walk(tree))
        names = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)]
        names += [n.target for n in nodes if isinstance(n, ast.AugAssign)]  # type: ignore[misc]
        self.reads = Counter(name.id for name in names if isinstance(name, ast.Name))
        self.sites: list[Site] = []
        self.steps: dict[ast.expr, tuple[str, Any]] = {}

    def rewritten(self, block: list[ast.stmt]) -> list[ast.stmt]:
        """Other compound statements stay as they are: a handler could see a variable unfinished."""
        block = self.joined(block)
        for statement in block:
            for node in ast.walk(statement):
                if isinstance(node, Sum):
                    self.defer_within(node)
        lowered = _Lowering(self)
        return [lowered.visit(statement) for statement in block]

    def joined(self, block: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for statement in block:
            if isinstance(statement, ast.If | ast.For | ast.While):
                statement.body = self.joined(statement.body)
                statement.orelse = self.joined(statement.orelse)
            elif isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
                statement = self.visit(statement)
                self.join_to_last(statement, done)
            done.append(statement)
        for index, statement in enumerate(done):
            self.defer_across(statement, done[:index])
        return done

    def join_to_last(self, statement: ast.stmt, before: list[ast.stmt]) -> None:
        chain = getattr(statement, "value", None)
        if not (isinstance(chain, Chain) and isinstance(chain.source, ast.Name) and before):
            return
        earlier = self.value_given(before[-1], chain.source.id)
        if isinstance(earlier, Chain | Sum) and self.is_last_use(statement, chain.source.id):
            before.pop()
            chain.source = earlier
            self.absorb_source(chain)

    def defer_across(self, statement: ast.stmt, before: list[ast.stmt]) -> None:
        value = getattr(statement, "value", None)
        total = value.source if isinstance(value, Chain) else value
        if not isinstance(total, Sum) or not (_is_quiet(total.left) and _is_quiet(total.right)):
            return
        is_bare = isinstance(total.left, ast.Name) and isinstance(total.right, ast.Name)
        for operand in (total.left, total.right):
            if not isinstance(operand, ast.Name) or not self.is_last_use(statement, operand.id):
                continue
            for earlier in reversed(before):
                if isinstance(chain := self.value_given(earlier, operand.id), Chain):
                    self.defer(chain, total, is_bare and earlier is before[-1])
                if _mentions(earlier, operand.id) or not _is_quiet(earlier):
                    break

    def defer_within(self, total: Sum) -> None:
        if isinstance(total.left, Chain) and _is_quiet(total.right):
            self.defer(total.left, total, isinstance(total.right, ast.Name))
        if isinstance(total.right, Chain):
            self.defer(total.right, total, True)

    @staticmethod
    def defer(chain: Chain, total: Sum, is_next: bool) -> None:
        chain.sum, chain.is_next = total, is_next
        total.operands += (chain,)

    @staticmethod
    def value_given(statement: ast.stmt, name: str) -> ast.expr | None:
        is_it = isinstance(statement, ast.Assign) and list(map(_dotted, statement.targets)) == [
            [name]
        ]
        return statement.value if is_it else None  # type: ignore[attr-defined]

    def is_last_use(self, statement: Any, name: str) -> bool:
        """Whether the statement reads the variable once, and nothing can read that value later."""
        ends = isinstance(statement, ast.Return) or self.value_given(statement, name) is not None
        is_once = name in self.private and _mentions(statement.value, name) == 1
        return is_once and (ends or self.reads[name] == 1)

    @staticmethod
    def absorb_source(chain: Chain) -> Chain:
        if isinstance(inner := chain.source, Chain):
            chain.source, chain.steps = inner.source, inner.steps + chain.steps
        return chain

    def step_of(self, call: ast.Call) -> ast.expr | None:
        """What a call applies to its first argument: a module's attribute, or an activation."""
        path = _dotted(call.func)
        if not path or not call.args or isinstance(call.args[0], ast.Starred):
            return None
        if path[0] == self.own and len(path) > 1 and len(call.args) == 1 and not call.keywords:
            self.steps[call.func] = ".".join(path[1:]), None
            return call.func
        function = None if path[0] in self.not_global else self.globals.get(path[0])
        for name in path[1:]:
            function = getattr(function, "__dict__", {}).get(name)
        options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        is_known = any(function is known for known in layers.ACTIVATION_FUNCTIONS)
        if not is_known or not all(isinstance(option, ast.Constant) for option in options):
            return None
        step = _call("Applied", call, call.func, *call.args[1:])
        step.keywords = call.keywords
        args = map(ast.literal_eval, call.args[1:])
        kwargs = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        self.steps[step] = path[-1], layers.Applied(function, *args, **kwargs)
        return step

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        step = self.step_of(node)
        return (
            node if step is None else self.absorb_source(_node(Chain, node, node.args[0], [step]))
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _node(Sum, node, node.left, node.right) if isinstance(node.op, ast.Add) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        self.generic_visit(node)
        if not (isinstance(node.op, ast.Add) and isinstance(node.target, ast.Name)):
            return node
        total = _node(Sum, node, ast.Name(node.target.id, ast.Load()), node.value)
        total.in_place = True
        return _node(ast.Assign, node, [node.target], total)

    def leave(self, node: ast.expr) -> ast.expr:
        """For what has variables of its own."""
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = leave


class _Lowering(ast.NodeTransformer):
    """Turns chains and sums into calls, and lists them as sites."""

    def __init__(self, rewriter: _Rewriter) -> None:
        self.steps, self.sites = rewriter.steps, rewriter.sites

    def visit_Chain(self, chain: Chain) -> ast.expr:
        total = chain.source if isinstance(chain.source, Sum) and chain.source.operands else None
        if chain.sum is None:
            self.sites.append(self.site_of(chain))
        first = self.added(total) if total else self.visit(chain.source)
        if chain.sum is None:
            return _call("run", chain, first, *chain.steps)
        return _call("start", chain, first, chain.is_next, *chain.steps)

    def visit_Sum(self, total: Sum) -> ast.expr:
        if total.operands or total.in_place:
            self.sites.append(Site([self.site_of(chain) for chain in total.operands], []))
            return _call("run", total, self.added(total))
        return _node(ast.BinOp, total, self.visit(total.left), ast.Add(), self.visit(total.right))

    def added(self, total: Sum) -> ast.expr:
        return _call("add", total, self.visit(total.left), self.visit(total.right), total.in_place)

    def site_of(self, chain: Chain) -> Site:
        operands = chain.source.operands if isinstance(chain.source, Sum) else ()
        return Site(list(map(self.site_of, operands)), [self.steps[step] for step in chain.steps])


def rewritten(method: Any) -> tuple[FunctionType, list[Site]] | None:
    tree = source.tree_of(method)
    if tree is None or method.__code__.co_argcount == 0:
        return None
    own = method.__code__.co_varnames[0]
    for node in ast.walk(tree):
        rebinds = (
            isinstance(node, ast.Name) and node.id == own and not isinstance(node.ctx, ast.Load)
        )
        if rebinds or isinstance(node, ast.NamedExpr):
            return None
    rewriter = _Rewriter(tree, method)
    tree.body = rewriter.rewritten(tree.body)
    return source.function_from(tree, method, **{_CHAINS: chains}), rewriter.sites
