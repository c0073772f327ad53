import ast
from pathlib import Path
from types import SimpleNamespace

import _2__odd__ as odd

assert odd.lambda__(_library_=1, class__=2, class_=3) == 321
assert odd.lambda__.__doc__.startswith('"""; raise SystemExit(9) # \\N{BAD} \\\n')
assert 'Second line: LIBRARY "' in odd.lambda__.__doc__
assert [odd.lambda_(), odd.fix_(), odd.fix(), odd.if_(), odd.het__getattr__(), odd._hetc_()] == [1, 2, 3, 4, 5, 6]
assert odd.Plan("cpu").call(odd.int, self=5, function=3) == 2
assert odd.default_plan_({"from": 1, "größe": 2}) == 3 and odd.Plan_.names == ("from", "größe")
assert odd.default_plan_(SimpleNamespace(from_=1, größe=2)) == 3
assert odd.größe() is None

stub = ast.parse(Path(odd.__file__).with_suffix(".pyi").read_bytes())
functions = [node for node in stub.body if isinstance(node, ast.FunctionDef)]
assert len(functions) == 11 and all(len(it.body) == 1 and callable(getattr(odd, it.name)) for it in functions)
assert ast.unparse(functions[-1].returns or stub) == "None" and "-> _builtins.int:" in ast.unparse(functions[1])
