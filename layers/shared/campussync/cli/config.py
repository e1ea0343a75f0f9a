"""`campussync config`"""

import json
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from campussync import flows
from campussync.cli import output
from campussync.cli.options import AsJson, OptionalReason, StackName, group
from campussync.client import Stack
from campussync.core.errors import BadInput

app = group("Read or change a stack's configuration.")

Version = Annotated[int | None, typer.Option(metavar="N", help="An earlier one, by the number that its push gave.")]

MAX_FILE_SIZE = 2**20
_DEEPEST_KEY = 32
# tomllib's memory grows with the square of a key's parts, so such a key is found before it is parsed.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_ENDLESS_KEY = re.compile(f"(?:{_KEY_PART}){{{_DEEPEST_KEY}}}")


def read_text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_FILE_SIZE + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from None
    if len(text) > MAX_FILE_SIZE:
        raise BadInput(f"{file} is larger than the limit of {MAX_FILE_SIZE >> 20} MB.")
    if "\0" in text:
        raise BadInput(f"{file} holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    return text


def read_document(file: Path) -> dict[str, Any]:
    if _ENDLESS_KEY.search(text := read_text(file)):
        raise BadInput(f"{file} has a key of more than {_DEEPEST_KEY} dotted parts. No setting is nested so deep.")
    try:
        document = tomllib.loads(text)
        json.dumps(document, default=str, allow_nan=False)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{file} is not valid TOML: {error}") from None
    except ValueError:
        raise BadInput(f"{file} has a number that is too long, infinite or not a number.") from None
    return document


def read_folders(document: dict[str, Any], base: Path) -> dict[str, dict[str, str]]:
    files = {}
    for table, key in [(flow.name, key) for flow in flows.manifests() for key in flow.sql_folders]:
        if isinstance(document.get(table), dict) and isinstance(name := document[table].get(key), str):
            if not (folder := base / name).is_dir():
                raise BadInput(f"{table}.{key}: there is no folder {folder}.")
            found = (file for file in sorted(folder.iterdir()) if file.suffix.lower() == ".sql")
            files[f"{table}.{key}"] = {file.name: read_text(file) for file in found if not file.name.startswith(".")}
    return files


def _as_toml(document: dict[str, Any]) -> str:
    import tomlkit  # No other command pays for importing it.

    return tomlkit.dumps(document)


@app.command()
def show(version: Version = None, stack: StackName = None, as_json: AsJson = False) -> None:
    """Print the configuration that is in use."""
    current = Stack(stack).call("config.show", version=version)
    if as_json:
        output.print_json(current)
    else:
        typer.echo(_as_toml(current["document"]), nl=False)


@app.command()
def pull(
    folder: Annotated[Path, typer.Argument(help="A folder to create.")],
    version: Version = None,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Write the configuration that is in use, with its composites, to edit and push back."""
    current, file = Stack(stack).call("config.show", version=version), folder / "campussync.toml"
    try:
        folder.mkdir(mode=0o700, parents=True)  # A local stack's configuration can hold passwords.
        for setting, texts in current["files"].items():
            table, key = setting.split(".")
            current["document"][table][key] = key
            (folder / key).mkdir()
            for name, text in texts.items():
                (folder / key / Path(name).name).write_text(text, encoding="utf-8")
        file.write_text(_as_toml(current["document"]), encoding="utf-8")
    except OSError as error:
        raise BadInput(f"Cannot create {error.filename}: {error.strerror}.") from None
    result = {"version": current["version"], "file": str(file)}
    output.print_result(result, as_json, f"Configuration {current['version']} is in {file}.")


@app.command()
def push(
    file: Annotated[Path, typer.Argument(help="A campussync.toml.")],
    reason: OptionalReason = None,
    stack: StackName = None,
    as_json: AsJson = False,
) -> None:
    """Validate a configuration, then make it the stack's, with its schedules. No redeploy is needed."""
    document = read_document(file)
    files = read_folders(document, file.parent)
    result = Stack(stack).call("config.push", document=document, files=files, reason=reason)
    output.print_result(
        result,
        as_json,
        f"Configuration {result['version']} is in use. Flows on: {', '.join(result['flows']) or 'none'}.",
    )
    for note in () if as_json else result["notes"]:
        output.say(f"  {note}")
