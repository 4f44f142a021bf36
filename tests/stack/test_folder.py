import base64
import os
import socket
import subprocess

import pytest

from waybill_cli.stack.environment import env_file, marked, service_environment, settings_in, shared_settings
from waybill_cli.stack.errors import StackError
from waybill_cli.stack.folder import HOST, Folder
from waybill_cli.stack.stack import Stack


def test_a_port_is_remembered_until_something_else_takes_it(tmp_path):
    port = Folder(tmp_path).port("console")
    assert Folder(tmp_path).port("console") == port
    with socket.create_server((HOST, port)):
        moved = Folder(tmp_path).port("console")
    assert moved != port
    assert Folder(tmp_path).port("console") == moved


def test_secrets_are_made_once_and_only_their_owner_can_read_them(tmp_path):
    key = Folder(tmp_path).key("encryption-key")
    assert Folder(tmp_path).key("encryption-key") == key
    assert len(base64.urlsafe_b64decode(key)) == 32
    assert Folder(tmp_path).key("another") != key
    assert (tmp_path / "secrets.json").stat().st_mode & 0o777 == 0o600


def test_damaged_secrets_are_reported_and_not_replaced(tmp_path):
    (tmp_path / "secrets.json").write_text('{"encryption-key": ')
    with pytest.raises(StackError, match=r"secrets\.json is damaged"):
        Folder(tmp_path).key("encryption-key")
    assert (tmp_path / "secrets.json").read_text() == '{"encryption-key": '


async def test_a_folder_in_use_is_refused_and_keeps_its_env_file(tmp_path):
    with Folder(tmp_path).claimed():
        (tmp_path / "env").write_text("WAYBILL_NAMESPACE=first\n")
        with pytest.raises(StackError, match=rf"is in use .* \(process {os.getpid()}\)"):
            async with Stack(tmp_path):
                pass
        assert (tmp_path / "env").read_text() == "WAYBILL_NAMESPACE=first\n"


@pytest.mark.parametrize(
    ("value", "unquoted"),
    [
        ("mongodb://waybill:0a1b@127.0.0.1:20001/?directConnection=true", True),
        ("q-_w=,e-_r=", True),
        ("127.0.0.0/8,::1/128", True),
        ("mongodb://db.example/?tls=true&w=majority", False),
        ("it's $(echo not) `run`; ~ #", False),
    ],
)
def test_a_shell_reads_back_what_the_env_file_says(value, unquoted):
    text = env_file({"WAYBILL_X": value})
    assert (
        subprocess.check_output(["sh", "-c", f"set -a; {text}printenv WAYBILL_X"], text=True) == f"{value}\n"
    )
    assert (text == f"WAYBILL_X={value}\n") == unquoted


def test_only_settings_meant_for_every_service_pass_through():
    given = {"WAYBILL_ALLOWED_NETWORKS": "10.0.0.0/8", "WAYBILL_PORT": "80", "WAYBILL_AMQP_URL": "", "X": "1"}
    assert shared_settings(given) == {"WAYBILL_ALLOWED_NETWORKS": "10.0.0.0/8"}


def test_a_shell_that_loaded_an_env_file_passes_on_only_what_its_user_set():
    given = {"WAYBILL_ALLOWED_NETWORKS": "10.0.0.0/8"}
    made = {"WAYBILL_MONGO_URL": "mongodb://first/?a=b&c=d", "WAYBILL_ENCRYPTION_KEYS": "old"}
    loaded = settings_in(env_file(marked(given | made, given)))
    assert shared_settings(loaded) == given
    rotated = {"WAYBILL_ENCRYPTION_KEYS": "new,old"}
    assert shared_settings(loaded | rotated) == given | rotated


def test_a_setting_cannot_add_a_line_to_the_env_file():
    with pytest.raises(StackError, match="WAYBILL_NAMESPACE holds a line break"):
        shared_settings({"WAYBILL_NAMESPACE": "a\nWAYBILL_URL=b"})


def test_runners_get_nothing_that_opens_the_store_or_the_console(monkeypatch):
    names = ["MONGO_URL", "ENCRYPTION_KEYS", "ADMIN_TOKEN", "TOKEN"]
    settings = {f"WAYBILL_{name}": "private" for name in names} | {"WAYBILL_REGISTRY_TOKEN": "theirs"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    runner = service_environment("runner", settings)
    assert [name for name in runner if name.startswith("WAYBILL_")] == ["WAYBILL_REGISTRY_TOKEN"]
    assert service_environment("registry", settings).items() >= settings.items()
