"""Each command in the README and the docs parses, the quick ones run, and what they name exists."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import speedtrap
from speedtrap.cli import app
from speedtrap.ops.registry import all_kernels, op_names

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src/speedtrap"
PAGES = {
    str(page.relative_to(ROOT)): page.read_text()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
COMMANDS = typer.main.get_command(app).commands
PLACEHOLDER = re.compile(r"\b[A-Z]+\b|[<…]")
THE_READERS_OWN = re.compile(r"/mine\b|^results/(?!published)")


def shell_lines(page):
    blocks = [body for kind, body in FENCE.findall(PAGES[page]) if kind in ("sh", "console")]
    return [line.strip() for line in "".join(blocks).replace("\\\n", " ").splitlines()]


def spans(page):
    return [" ".join(it.split()) for it in re.findall("`([^`]+)`", FENCE.sub("", PAGES[page]))]


def code(page):
    return "\n".join(shell_lines(page) + spans(page))


def words_of(line):
    """What follows `speedtrap`, or nothing if the line is no command of ours."""
    command = re.match(r"(?:\$ )?speedtrap (.*?)(?: [|>] .*)?$", line)
    return shlex.split(command[1], comments=True) if command else []


def parse(line, whole=True):
    """Raises unless the command line takes it. A command in a sentence need not be whole."""
    name, *arguments = words_of(line)
    if name in ("--version", "--help") or PLACEHOLDER.fullmatch(name):
        return
    lenient = not whole and (not arguments or bool(PLACEHOLDER.search(line)))
    with typer.Context(COMMANDS[name]) as context:
        COMMANDS[name].make_parser(context).parse_args([*arguments])
    values = COMMANDS[name].make_context(name, arguments, resilient_parsing=lenient).params
    kernels = {kernel.name for kernel in all_kernels()} | {"none"}
    for option, known in (("op", op_names()), ("kernel", kernels), ("baseline", kernels)):
        given = values.get(option) or values.get(f"{option}s") or []
        for value in [given] if isinstance(given, str) else given:
            assert value in known or re.search("[./A-Z]", value), f"unknown {option} {value}"


def runs_anywhere(line):
    """Those shown with a prompt, those that run no kernel, and those on a new Python starter."""
    words = words_of(line)
    if not words or "--serve" in words:
        return False
    no_kernel = words[0] in ("board", "doctor", "list", "new")
    return line.startswith("$") or no_kernel or "my_matmul.py" in words


@pytest.mark.parametrize("page", [it for it in PAGES if re.search("(?m)^speedtrap ", code(it))])
def test_each_command_parses(page):
    for lines, whole in ((shell_lines(page), True), (spans(page), False)):
        for line in filter(words_of, lines):
            parse(line, whole)


@pytest.mark.parametrize(
    "line",
    [
        "speedtrap race",
        "speedtrap bench --fast",
        "speedtrap bench OP --fast",
        "speedtrap bench --repeat often",
        "speedtrap bench matmull",
        "speedtrap bench --kernel hoper",
        "speedtrap check hoper",
        "speedtrap compare torch",
    ],
)
def test_a_wrong_command_would_be_caught(line):
    with pytest.raises(Exception, match=r"race|--fast|integer|unknown|[Mm]issing"):
        parse(line, whole=False)


@pytest.mark.parametrize("page", [it for it in PAGES if any(map(runs_anywhere, shell_lines(it)))])
def test_the_commands_that_need_no_gpu_run(page, tmp_path, monkeypatch):
    (tmp_path / "results").mkdir()
    for folder in ("examples", "results/published"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    for line in filter(runs_anywhere, shell_lines(page)):
        words = words_of(line)
        if words[0] in ("bench", "compare"):
            words += ["--repeat", "2", "--rest", "0"]
        if words[0] == "bench" and not line.startswith("$"):
            words += ["--shape", "64", "--baseline", "torch"]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == ("exits with 1" in line), f"{line}\n{done.output}"


def test_each_path_exists():
    tops = [it.name for root in (ROOT, PACKAGE) for it in root.iterdir() if it.is_dir()]
    tops = "|".join(re.escape(it) for it in tops if it not in ("build", "dist", "site", ".venv"))
    named = {
        (page, path)
        for page in PAGES
        for path in re.findall(rf"(?<![\w/.:-])(?:{tops})/[^\s,:'\"]*", code(page))
        if not PLACEHOLDER.search(path.replace("RNN", "")) and not THE_READERS_OWN.search(path)
    }
    assert ("README.md", "scripts/bench") in named
    assert {it for it in named if not [*ROOT.glob(it[1]), *PACKAGE.glob(it[1])]} == set()


def text_of(*patterns):
    files = (file for pattern in patterns for file in ROOT.glob(pattern) if file.is_file())
    return "\n".join(file.read_text() for file in files)


@pytest.mark.parametrize(
    ("mention", "definition", "files"),
    [
        (r"'\.\[([\w-]+)\]'", r"^{} = \[", ["pyproject.toml"]),
        (r"\bjust ([a-z][\w-]+)", r"^{}[ :]", ["justfile"]),
        (
            r"\b(?:-D)?(SPEEDTRAP_\w+)",
            r"\b{}\b",
            ["src/**/*.py", "src/**/*.h", "cmake/*", "CMakeLists.txt"],
        ),
    ],
    ids=["extras", "recipes", "variables"],
)
def test_each_name_is_defined(mention, definition, files):
    names = {name for page in PAGES for name in re.findall(mention, code(page))}
    text = text_of(*files)
    assert names
    assert {it for it in names if not re.search(definition.format(it), text, re.M)} == set()


def test_each_option_named_by_itself_exists():
    ours = {
        name
        for command in COMMANDS.values()
        for parameter in command.params
        for name in parameter.opts + parameter.secondary_opts
    }
    scripts = text_of("scripts/*", "benchmarks/**/*.py", "benchmarks/cpp/*", "docs/tools/*.py")
    known = ours | set(re.findall(r"--[\w-]+", scripts))
    named = {it.split()[0] for page in PAGES for it in spans(page) if re.match(r"--\w", it)}
    assert "--json" in named
    assert named - known == set()


def test_each_python_name_is_public():
    named = {
        it for text in PAGES.values() for it in re.findall(r"(?<![\w.])speedtrap\.(\w+)\(", text)
    }
    assert "matmul" in named
    assert named - set(speedtrap.__all__) == set()
