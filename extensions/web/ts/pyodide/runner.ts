/** Python that runs each job as `python main.py` would, in an interpreter that stays. */
export const RUNNER = `
import builtins, contextlib, importlib, io, json, linecache, os, sys, traceback, types, warnings
from collections.abc import Iterator
from pyodide.code import eval_code_async

FILE = "main.py"
MOST_RESULT = 20_000


def stream(descriptor: int) -> io.TextIOWrapper:
    raw = io.FileIO(descriptor, "w", closefd=False)
    raw.name = "<stdout>" if descriptor == 1 else "<stderr>"
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def forget_settings() -> None:
    if logging := sys.modules.get("logging"):
        logging.disable(logging.NOTSET)
        for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
            if isinstance(logger, logging.Logger):
                logger.handlers[:] = [it for it in logger.handlers if type(it) is logging.NullHandler]
                logger.filters.clear()
                logger.propagate, logger.disabled = True, False
                logger.setLevel(logging.WARNING if logger is logging.root else logging.NOTSET)
    if doctest := sys.modules.get("doctest"):
        doctest.master = None
    if decimal := sys.modules.get("decimal"):
        decimal.setcontext(decimal.DefaultContext)
    if random := sys.modules.get("random"):
        random.seed()


def forget_modules(names: set[str]) -> None:
    """Those that a job wrote itself, which the next may write again. Libraries stay loaded."""
    for name in names:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if isinstance(file, str) and not file.startswith("/lib/"):
            del sys.modules[name]
    importlib.invalidate_caches()


@contextlib.contextmanager
def as_main(code: str) -> Iterator[dict[str, object]]:
    main = types.ModuleType("__main__")
    main.__file__ = FILE
    replaced = {"argv": [FILE], "path": sys.path[:], "stdout": stream(1), "stderr": stream(2)}
    replaced |= {"stdin": io.TextIOWrapper(io.BytesIO()), "dont_write_bytecode": True}
    before = {name: getattr(sys, name) for name in replaced}
    own, known, folder = sys.modules["__main__"], set(sys.modules), os.getcwd()
    names, variables, depth = vars(builtins).copy(), dict(os.environ), sys.getrecursionlimit()
    vars(sys).update(replaced)
    sys.modules["__main__"] = main
    linecache.cache[FILE] = (len(code), None, code.splitlines(keepends=True), FILE)
    try:
        with warnings.catch_warnings():
            yield vars(main)
    finally:
        vars(builtins).update(names)
        for name in vars(builtins).keys() - names.keys():
            delattr(builtins, name)
        sys.setrecursionlimit(depth)
        for left in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                left.flush()
        vars(sys).update(before)
        sys.modules["__main__"] = own
        os.environ.clear()
        os.environ.update(variables)
        with contextlib.suppress(OSError):
            os.chdir(folder)
        forget_modules(set(sys.modules) - known)
        forget_settings()


def explain(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"SystemExit: {int(error.code) if isinstance(error.code, int) else error.code}\\n"
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != FILE:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def exact(digits: str) -> None:
    if abs(int(digits)) > 2**53:
        raise ValueError("JavaScript would round it")


def portable(result: object) -> object:
    with contextlib.suppress(Exception):
        text = json.dumps(result, allow_nan=False)
        if len(text) <= MOST_RESULT:
            json.loads(text, parse_int=exact)
            return json.loads(text)
    try:
        text = result if isinstance(result, str) else repr(result)
    except Exception as error:
        text = f"<{type(result).__name__} that cannot be shown: {error}>"
    most = MOST_RESULT // 2
    return text if len(text) <= most else f"{text[:most]} [{len(text) - most} more characters were cut]"


async def run(text: str) -> str:
    job, result, failed = json.loads(text), None, False
    with as_main(job["code"]) as scope:
        if "input" in job:
            scope["input"] = job["input"]
        try:
            result = portable(await eval_code_async(job["code"], scope, filename=FILE))
        except BaseException as error:
            failed = not (isinstance(error, SystemExit) and not error.code)
            if failed:
                stream(2).write(explain(error))
    return json.dumps({"failed": failed, "result": result})


run
`;
