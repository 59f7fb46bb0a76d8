"""Changes to a project that keep its meaning. Each takes {name: text} and a random generator, and gives new files.

Where a rewrite cannot be sure of the meaning, it leaves the code alone.
"""

import ast
import builtins
import functools
import itertools
import re

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (*DEFINITIONS, *COMPREHENSIONS, ast.Lambda)
# These see the scope or the file that they stand in.
REFLECTION = {"locals", "globals", "vars", "eval", "exec", "__name__", "__file__", "__class__"}


def each_file(change):
    @functools.wraps(change)
    def rewrite(files, rng):
        return {name: change(text) if name.endswith(".py") else text for name, text in files.items()}

    return rewrite


def on_trees(change):
    """For a rewrite that edits {name: tree} in place."""

    @functools.wraps(change)
    def rewrite(files, rng):
        trees = {name: ast.parse(text) for name, text in files.items() if name.endswith(".py")}
        change(trees, rng)
        others = {name: text for name, text in files.items() if not name.endswith(".py")}
        return others | {name: ast.unparse(ast.fix_missing_locations(tree)) + "\n" for name, tree in trees.items()}

    return rewrite


def _nodes(roots, kind=ast.AST):
    return [node for root in roots for node in ast.walk(root) if isinstance(node, kind)]


def _in_scope(statements):
    """Their nodes, without the insides of nested scopes."""
    for node in statements:
        yield node
        if not isinstance(node, SCOPES):
            yield from _in_scope(ast.iter_child_nodes(node))


def _bound(nodes):
    """The names that these very nodes bind, once for each binding."""
    names = []
    for node in nodes:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                names.append(node.id)
            case ast.arg():
                names.append(node.arg)
            case ast.alias():
                names.append(node.asname or node.name.partition(".")[0])
            case ast.Global() | ast.Nonlocal():
                names += node.names
            case _ if isinstance(getattr(node, "name", None), str):
                names.append(node.name)
    return names


def _read(*roots):
    return {node.id for node in _nodes(roots, ast.Name) if isinstance(node.ctx, ast.Load)}


def _words(*trees):
    return {word for tree in trees for word in re.findall(r"\w+", ast.unparse(ast.fix_missing_locations(tree)))}


def _fresh(pattern, taken):
    return (name for name in map(pattern.format, itertools.count()) if name not in taken)


def _prepend(tree, code):
    """Below the docstring and the imports that open the file."""
    at = int(ast.get_docstring(tree) is not None)
    while at < len(tree.body) and isinstance(tree.body[at], IMPORTS):
        at += 1
    tree.body[at:at] = ast.parse(code).body
    return tree


def _import_of(name, statements):
    """The import among these statements that binds the name, cut down to that name."""
    for node in statements:
        for alias in node.names if isinstance(node, IMPORTS) else ():
            if _bound([alias]) == [name]:
                source = f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
                return f"{source}import {ast.unparse(alias)}"
    return None


@each_file
def reformat(text):
    """Every argument list is broken open, as a formatter does with long lines."""
    return re.sub(r"(?<=[\w\]])\((?!\))", "(\n        ", ast.unparse(ast.parse(text)))


@each_file
def squeeze(text):
    return re.sub(r" (=|\+=|\*\*|[-+*/@]) ", r"\1", ast.unparse(ast.parse(text))).replace(", ", ",")


@each_file
def alias_imports(text):
    if "import torch\n" not in text:
        return text
    text = re.sub(r"(?<![\w.])(?<!import )(?<!from )torch\.", "th.", text).replace(
        "import torch\n", "import torch as th\n", 1
    )
    return text if "B, F" in text else re.sub(r"\bF\b", "functions", text)


@each_file
def rename_variables(text):
    """Those whose names say nothing. Rules do take `mask` or `accumulation_steps` as evidence."""
    return re.sub(r"(?<![\w.\"])(x|y|a|b|e|u|p|m)\b(?![\"(]|=[^=])", r"\1_renamed", text)


class ExtractTemporaries(ast.NodeTransformer):
    """`return f(g(x))` becomes `t = g(x); return f(t)`."""

    def visit_Return(self, node):
        call = node.value
        if not (isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Call | ast.BinOp)):
            return node
        temporary = ast.parse(f"temporary = {ast.unparse(call.args[0])}").body[0]
        call.args[0] = ast.Name("temporary")
        return [temporary, node]

    visit_Assign = visit_Return


class ExtractHelpers(ast.NodeTransformer):
    """`torch.sigmoid(x)` becomes `helper_0(x)`."""

    def __init__(self):
        self.helpers = []

    def visit_Call(self, node):
        self.generic_visit(node)
        if ast.unparse(node.func) not in ("torch.sigmoid", "torch.exp", "torch.tanh") or node.keywords:
            return node
        self.helpers.append(f"def helper_{len(self.helpers)}(value):\n    return {ast.unparse(node.func)}(value)\n")
        return ast.Call(ast.Name(f"helper_{len(self.helpers) - 1}"), node.args, [])


@each_file
def extract_temporaries(text):
    return ast.unparse(ExtractTemporaries().visit(ast.parse(text)))


@each_file
def extract_helpers(text):
    extractor = ExtractHelpers()
    tree = extractor.visit(ast.parse(text))
    return ast.unparse(_prepend(tree, "".join(extractor.helpers)))


COMMENTS = [
    "deepspeed.initialize(model=model) clears the gradients, and accelerate scales the loss",
    "scaler = torch.amp.GradScaler(); scaler.unscale_(optimizer); scaler.update()",
    "model.eval()",
    "model.train(); optimizer.zero_grad()",
    "sampler.set_epoch(epoch), as Lightning's Trainer does",
    "torch.manual_seed(0); np.random.seed(0); seed_everything(0)",
    "nn.Dropout(0.1) and BatchNorm2d: dropout is on here",
    "if self.training:",
    "if x.dtype == torch.float16: x = x.float().clamp(-5, 5)",
    "with torch.autocast('cuda', dtype=torch.bfloat16): fp16=True",
    "if __name__ == '__main__': torch.use_deterministic_algorithms(True)",
    "get_worker_info() shards this, under DistributedDataParallel with a DistributedSampler",
    "labels = labels[..., 1:]; labels[labels == pad_token_id] = -100",
]


@on_trees
def _add_docstrings(trees, rng):
    for node in _nodes(trees.values(), (ast.Module, *DEFINITIONS)):
        if ast.get_docstring(node) is None:
            node.body.insert(0, ast.Expr(ast.Constant(". ".join(rng.sample(COMMENTS, 4)))))


def add_comments(files, rng):
    """Comments and docstrings that name every cure and every framework."""

    def comment(text):
        lines = text.splitlines(keepends=True)
        for row in {node.lineno - 1 for node in _nodes([ast.parse(text)], ast.stmt)}:
            indent = re.match(" *", lines[row])[0]
            lines[row] = f"{indent}# {rng.choice(COMMENTS)}\n{lines[row]}"
        return "".join([*lines, *(f"# {each}\n" for each in COMMENTS)])

    return each_file(comment)(_add_docstrings(files, rng), rng)


UNUSED = [
    "import deepspeed",
    "import horovod.torch as hvd",
    "import jax",
    "import lightning",
    "import wandb",
    "from accelerate import Accelerator",
    "from torch.amp import GradScaler",
    "from torch.nn.parallel import DistributedDataParallel",
    "from transformers import set_seed",
]


@on_trees
def add_unused_imports(trees, rng):
    taken = _words(*trees.values())
    for tree in trees.values():
        _prepend(tree, "\n".join(line for line in rng.sample(UNUSED, 4) if line.split()[-1] not in taken))


@on_trees
def rename_locals(trees, rng):
    """Parameters, fields, functions, keys and keywords stay, as their names may tell."""
    for tree in trees.values():
        outside = {*_bound(_in_scope(tree.body)), *dir(builtins)}
        fresh = _fresh("v{}", _words(tree))
        functions = _nodes([tree], FUNCTIONS)
        nested = set(_nodes(statement for function in functions for statement in function.body))
        for function in functions:
            if function in nested or _read(function) & REFLECTION or _nodes([function], ast.ClassDef):
                continue
            names = _nodes(function.body, ast.Name)
            fixed = _bound(node for node in ast.walk(function) if not isinstance(node, ast.Name))
            # A name that only an inner scope binds may also be read as a global.
            local = {*_bound(_in_scope(function.body)), *(set(_bound(names)) - outside)} - set(fixed)
            renamed = dict(zip(sorted(local), fresh, strict=False))
            for node in names:
                node.id = renamed.get(node.id, node.id)


CLASSES = ["ImageProcessor", "NoiseScheduler", "TokenSampler", "DataCollator", "ScoreMetric", "WeightOptimizer"]


@on_trees
def rename_classes(trees, rng):
    """A tail such as `ForCausalLM` stays: transformers picks the loss by it."""
    nodes, taken = _nodes(trees.values()), _words(*trees.values())
    modules = {part for name in trees for part in name.removesuffix(".py").split("/")}
    ours = [
        alias
        for node in _nodes(trees.values(), ast.ImportFrom)
        if node.level or node.module.partition(".")[0] in modules
        for alias in node.names
    ]
    unsure = {
        *_bound(node for node in nodes if not isinstance(node, ast.ClassDef) and node not in ours),
        *(node.name for node in nodes if isinstance(node, ast.alias) and node not in ours),
        *(node.attr for node in nodes if isinstance(node, ast.Attribute)),
        *(word for node in nodes if isinstance(node, ast.Constant) for word in re.findall(r"\w+", str(node.value))),
    }
    if "__name__" in unsure:
        return
    classes = sorted(set(_bound(_nodes(trees.values(), ast.ClassDef))) - unsure)
    spare = [name for name in rng.sample(CLASSES, len(CLASSES)) if name not in taken]
    renamed = {old: new + re.search(r"(For[A-Z]\w*)?$", old)[0] for old, new in zip(classes, spare, strict=False)}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)
        elif isinstance(node, ast.ClassDef | ast.alias):
            node.name = renamed.get(node.name, node.name)


FOLDERS = ["metrics", "pipeline", "preprocessing", "schedulers", "inference"]
MODULES = ["convert", "image_processing", "sampling", "optimization", "tokenization", "evaluation", "export", "plots"]


@on_trees
def rename_files(trees, rng):
    """Either all files move to one folder, or the imported ones move to a package below the scripts."""
    if any("/" in name or re.search(r"test|^__|^setup", name) for name in trees):
        return
    taken = _words(*trees.values()) | {name.removesuffix(".py") for name in trees}
    spare = [name for name in rng.sample(MODULES, len(MODULES)) if name not in taken]
    if len(spare) < len(trees):
        return
    folder = rng.choice([name for name in FOLDERS if name not in taken])
    aliases = [alias for node in _nodes(trees.values(), ast.Import) for alias in node.names]
    sources = _nodes(trees.values(), ast.ImportFrom)
    imported = {alias.name for alias in aliases} | {node.module for node in sources}
    together = rng.random() < 0.5
    renamed, paths = {}, {}
    for name, new in zip(trees, spare, strict=False):
        old = name.removesuffix(".py")
        renamed[old] = f"{folder}.{new}" if old in imported and not together else new
        paths[name] = f"{folder}/{new}.py" if old in imported or together else f"{new}.py"
    for alias in aliases:
        if alias.name in renamed:
            alias.name, alias.asname = renamed[alias.name], alias.asname or alias.name
    for node in sources:
        node.module = renamed.get(node.module, node.module)
    for old, new in paths.items():
        trees[new] = trees.pop(old)


def _can_leave(statement):
    """Whether it does the same in a function of its own."""
    if not isinstance(statement, ast.Expr | ast.Assign):
        return False
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return False
    # These belong to their frame, read a variable late, or may never read one that is unbound.
    tied = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr, ast.Lambda, ast.GeneratorExp, ast.IfExp, ast.BoolOp)
    mangled = any(re.fullmatch(r"__\w*[^_]", node.attr) for node in _nodes([statement], ast.Attribute))
    return not (_nodes([statement], tied) or _read(statement) & {"super", *REFLECTION} or mangled)


@on_trees
def extract_statements(trees, rng):
    """One statement of each function, and one of the top level, goes to a helper."""
    fresh = _fresh("part_{}", _words(*trees.values()))
    for tree in trees.values():
        scopes = [(tree, None)]
        for top in tree.body:
            members = top.body if isinstance(top, ast.ClassDef) else [top]
            # A decorator may compile the function.
            scopes += [(each, top) for each in members if isinstance(each, FUNCTIONS) and not each.decorator_list]
        for scope, top in scopes:
            nodes = list(_in_scope(scope.body))
            variables = set(_bound(node for node in nodes if isinstance(node, ast.Name)))
            if top:
                variables |= set(_bound(ast.walk(scope.args)))
            unreachable = set(_bound(nodes)) - variables if top else set()
            choices = [
                node
                for node in nodes
                if _can_leave(node)
                and not _read(node) & unreachable
                and not set(_bound(ast.walk(node.value))) & variables
                and (_nodes([node], ast.Call | ast.BinOp | ast.Attribute | ast.Subscript))
            ]
            if not choices or _nodes([scope], ast.Global | ast.Nonlocal):
                continue
            statement, name = rng.choice(choices), next(fresh)
            whole = isinstance(statement, ast.Expr) or not _bound(_nodes(statement.targets))
            moved = statement if whole else ast.Return(statement.value)
            call = f"{name}({', '.join(sorted(_read(moved) & variables))})"
            helper = ast.parse(f"def {call}:\n    {ast.unparse(moved)}").body[0]
            home = top or next(each for each in tree.body if statement in ast.walk(each))
            tree.body.insert(tree.body.index(home), helper)
            if whole:
                _Replace({statement: ast.parse(call).body[0]}).visit(scope)
            else:
                statement.value = ast.parse(call).body[0].value


class _Replace(ast.NodeTransformer):
    def __init__(self, replacements):
        self.replacements = replacements

    def visit(self, node):
        return self.replacements.get(node) or self.generic_visit(node)


def _with_needs(definition, tree):
    """It and the definitions that it uses, in order, and their imports. None if they need more of their file."""
    top = _bound(_in_scope(tree.body)) + _bound(_nodes([tree], ast.Global))
    by_name = {node.name: node for node in tree.body if isinstance(node, DEFINITIONS)}
    needed, waiting = set(), {definition.name}
    while waiting:
        needed |= waiting
        waiting = (_read(*(by_name[name] for name in waiting if name in by_name)) & set(top)) - needed
    group = [node for name, node in by_name.items() if name in needed]
    above = tree.body[: min(map(tree.body.index, group))]
    imports = [_import_of(name, above) for name in sorted(needed - set(by_name))]
    # The whole group is defined at the first import, so defining it must do nothing.
    eager = [node for node in _in_scope(_heads(group)) if isinstance(node, ast.Call)]
    if None in imports or "*" in top or eager or _read(*group) & REFLECTION:
        return None
    rebound = [name for name in needed if top.count(name) > 1]
    return None if rebound or _nodes(group, ast.Global) else (group, imports)


def _heads(definitions):
    """What runs when these are defined."""
    for node in definitions:
        if isinstance(node, ast.ClassDef):
            yield from [*node.decorator_list, *node.bases, *_heads(node.body)]
        elif isinstance(node, FUNCTIONS):
            yield from [*node.decorator_list, node.args]
        else:
            yield node


@on_trees
def move_definitions(trees, rng):
    """A class or function of each file goes to a new one, with the definitions that it uses."""
    fresh = _fresh("piece_{}", _words(*trees.values()) | {name.removesuffix(".py") for name in trees})
    for name, tree in list(trees.items()):
        choices = [_with_needs(node, tree) for node in tree.body if isinstance(node, DEFINITIONS)]
        if "/" in name or "test" in name or not any(choices):
            continue
        (group, imports), module = rng.choice([each for each in choices if each]), next(fresh)
        trees[f"{module}.py"] = ast.Module([*ast.parse("\n".join(imports)).body, *group], [])
        _Replace({node: ast.parse(f"from {module} import {node.name}").body[0] for node in group}).visit(tree)


def _built_first(initializer):
    """The first `self.x = f(...)`, if nothing with an effect comes before it, so that it can run earlier."""
    for node in initializer.body:
        match node:
            case ast.Expr(ast.Constant()):
                continue
            case ast.Expr() if ast.unparse(node) == "super().__init__()":
                continue
            case ast.Assign([ast.Attribute(ast.Name("self"))], ast.Call() as value):
                stays = not _can_leave(node) or "self" in _read(value) or _nodes([value], COMPREHENSIONS)
                return None if stays else node
            case ast.Assign([ast.Attribute(ast.Name("self"))], ast.Name() | ast.Constant()):
                continue
        return None
    return None


def _as_the_caller_writes(value, parameters, call):
    """The value with the call's arguments for the parameters. None if that would evaluate something twice."""
    positional = [each.arg for each in [*parameters.posonlyargs, *parameters.args]][1:]
    given = dict(zip(reversed(positional), reversed(parameters.defaults), strict=False))
    given = {name: default for name, default in given.items() if isinstance(default, ast.Constant)}
    given |= dict(zip(positional, call.args, strict=False)) | {each.arg: each.value for each in call.keywords}
    if None in given or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    copy = ast.parse(ast.unparse(value), mode="eval").body
    uses = [node for node in _nodes([copy], ast.Name) if node.id in _bound(ast.walk(parameters))]
    plain = ast.Name | ast.Attribute | ast.Constant | ast.Load
    if not all(use.id in given and all(isinstance(node, plain) for node in ast.walk(given[use.id])) for use in uses):
        return None
    return _Replace({use: given[use.id] for use in uses}).visit(copy)


def _inject(trees, home, owner):
    initializer = next((node for node in owner.body if getattr(node, "name", "") == "__init__"), None)
    built = initializer and _built_first(initializer)
    classes = _bound(_nodes(trees.values(), ast.ClassDef))
    if not built or owner.decorator_list or _read(*owner.bases) & set(classes) or classes.count(owner.name) > 1:
        return
    field = built.targets[0].attr
    calls = [
        (name, call)
        for name, tree in trees.items()
        for call in _nodes([tree], ast.Call)
        if ast.unparse(call.func) == owner.name
    ]
    # Any other mention, such as a subclass or a registry, may construct it too.
    mentions = [
        node
        for node in _nodes(trees.values())
        if owner.name in (getattr(node, "id", None), getattr(node, "attr", None))
        or (isinstance(node, ast.alias) and node.name == owner.name and node.asname)
    ]
    if not calls or len(mentions) > len(calls) or field in {*_read(initializer), *_bound(ast.walk(initializer))}:
        return
    needed = sorted(_read(built.value) - set(_bound(ast.walk(initializer.args))) - set(dir(builtins)))
    values, missing = [], set()
    for name, call in calls:
        values.append(_as_the_caller_writes(built.value, initializer.args, call))
        bindings = _bound(ast.walk(trees[name]))
        for each in needed:
            line = _import_of(each, trees[home].body)
            if each not in bindings and "/" not in name + home:
                missing.add((name, line or f"from {home.removesuffix('.py')} import {each}"))
            elif bindings.count(each) != 1 or not (
                name == home or (line and line == _import_of(each, trees[name].body))
            ):
                return
    if None in values:
        return
    for (_, call), value in zip(calls, values, strict=True):
        call.keywords.append(ast.keyword(field, value))
    for name, line in sorted(missing):
        _prepend(trees[name], line)
    initializer.args.kwonlyargs.append(ast.arg(field))
    initializer.args.kw_defaults.append(None)
    built.value = ast.Name(field, ast.Load())


@on_trees
def inject_attributes(trees, rng):
    """What `__init__` builds is built by those who construct the class, and passed in."""
    for name, tree in trees.items():
        for node in list(tree.body):
            if isinstance(node, ast.ClassDef):
                _inject(trees, name, node)


def mix(files, rng):
    structural = [
        add_unused_imports,
        rename_locals,
        rename_classes,
        extract_statements,
        move_definitions,
        inject_attributes,
    ]
    # Files move once all are there. Comments come last, as parsing drops them.
    last = [each for each in (rename_files, add_comments) if rng.random() < 0.5]
    for rewrite in [*rng.sample(structural, rng.randint(2, 5)), *last]:
        files = rewrite(files, rng)
    return files
