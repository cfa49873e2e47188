"""The schema, the examples in the docs, the manifests and the packages are true to the program."""

import json
import re
import shutil
import subprocess
import tarfile

import jsonschema
import pytest
import yaml

from proxy import RELEASE, ROOT, penstock

pytestmark = pytest.mark.release_only

SCHEMA = json.loads((ROOT / "config/penstock.schema.json").read_text())
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def maps_in(schema, wrap):
    """Each kind of map in the schema, with a function that puts such a map in its place in a configuration."""
    if "$ref" in schema:
        schema = SCHEMA["definitions"][schema["$ref"].split("/")[-1]]
    for option in schema.get("anyOf", []):
        yield from maps_in(option, wrap)
    if isinstance(schema.get("additionalProperties"), dict):
        yield from maps_in(schema["additionalProperties"], lambda value: wrap({"name": value}))
    if set(schema.get("properties", {"file"})) != {"file"}:
        yield set(schema["properties"]), wrap
        needed = {"url": "rediss://localhost"} if "grace" in schema["properties"] else {}
        needed.update({"concurrent": 1} if "concurrent" in schema["properties"] else {})
        for name, child in schema["properties"].items():
            yield from maps_in(child, lambda value, name=name: wrap({**needed, name: value}))


def test_schema_has_the_settings_that_the_program_has(tmp_path):
    maps = list(maps_in(SCHEMA, lambda value: value))
    for names, wrap in maps:
        (tmp_path / "penstock.yaml").write_text(json.dumps(wrap({"zzzzzzzzzzzzzzzz": 1})))
        listed = re.search(r"is not a setting here; use one of: (.*)", penstock(tmp_path, "check").stderr)
        assert listed and set(listed[1].split(", ")) == names, wrap("here")
    assert len(maps) > 25


def test_docs_name_every_setting():
    text = (ROOT / "docs/configuration.md").read_text() + (ROOT / "docs/providers.md").read_text()
    text += (ROOT / "docs/replicas.md").read_text()
    names = set().union(*(names for names, _ in maps_in(SCHEMA, lambda value: value))) - {"$schema"}
    assert [name for name in names if not re.search(rf"[`.]{name}[`.:]", text)] == []


@pytest.mark.parametrize("path", sorted((ROOT / "config/providers").iterdir()), ids=lambda path: path.stem)
def test_preset_fits_the_schema(path):
    jsonschema.validate({"upstreams": {"api": yaml.safe_load(path.read_text())}}, SCHEMA)


@pytest.mark.parametrize("settings", [{"limit": []}, {"queue": {"max_wait": 30}}, {"provider": "opnai"}], ids=str)
def test_schema_catches_a_mistake(settings):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"upstreams": {"api": settings}}, SCHEMA)


def examples():
    example = (ROOT / "config/penstock.example.yaml").read_text()
    yield pytest.param(example, id="example")
    yield pytest.param(re.sub(r"^( *)# (?= *(- |\w+:( |$)))", r"\1", example, flags=re.M), id="example uncommented")
    yield pytest.param((ROOT / "docker/penstock.yaml").read_text(), id="compose")
    manifests = yaml.safe_load_all((ROOT / "docker/kubernetes/sidecar.yaml").read_text())
    yield pytest.param(next(manifests)["data"]["penstock.yaml"], id="kubernetes")
    for page in PAGES:
        for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)):
            whole = block if "upstreams:\n" in block else block + "upstreams: {api: {provider: openai}}\n"
            yield pytest.param(whole, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("text", examples())
def test_example_is_accepted_by_program_and_schema(tmp_path, authority, text):
    folder = tmp_path / "config"
    for name in ["../keys/openai", "keys.txt", "shop-keys.txt"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("a-key\n")
    for name, source in {"ca": authority.file, **authority.localhost}.items():
        shutil.copy(source, folder / f"{name}.pem")
    (folder / "penstock.yaml").write_text(text)
    result = penstock(folder, "check", **{name: name.lower() for name in re.findall(r"\$\{(\w+)", text)})
    assert result.returncode == 0, result.stderr
    jsonschema.validate(yaml.safe_load(re.sub(r"\$\{\w+\}", "variable", text)), SCHEMA)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_in_the_docs_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docs_name_every_metric(start):
    proxy, _ = start()
    names = re.findall(r"^# TYPE (\w+)", proxy.admin("/metrics").body.decode(), re.M)
    text = (ROOT / "docs/monitoring.md").read_text()
    assert len(names) > 10 and [name for name in names if name not in text] == []


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_installed_copies_serve_with_no_file_from_the_checkout(tmp_path, start):
    run("cmake", "--install", RELEASE.parent, "--prefix", tmp_path / "prefix")
    run("cpack", "--config", RELEASE.parent / "CPackConfig.cmake", "-B", tmp_path)
    deb, tarball = next(tmp_path.glob("*.deb")), next(tmp_path.glob("*.tar.gz"))
    run("dpkg-deb", "--extract", deb, tmp_path / "deb")
    assert "libssl3" in run("dpkg-deb", "--field", deb, "Depends")
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "tar")
    unpacked = next((tmp_path / "tar").iterdir())
    assert str(unpacked / "bin/../lib/penstock/libyaml-cpp") in run("ldd", unpacked / "bin/penstock")
    assert "Apache" in (unpacked / "share/doc/penstock/licences/libssl3").read_text()
    for root, prefix in [(tmp_path / "prefix",) * 2, (tmp_path / "deb/usr", "/usr"), (unpacked, "/usr/local")]:
        assert f"ExecStart={prefix}/bin/penstock " in (root / "lib/systemd/system/penstock.service").read_text()
        assert (root / "share/penstock/penstock.example.yaml").exists()
        proxy, _ = start(provider="openai", process={"binary": root / "bin/penstock"})
        assert proxy.post().status == proxy.admin("/chart.js").status == 200
