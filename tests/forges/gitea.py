"""A real Gitea on loopback, with SQLite."""

import json
import socket
from base64 import b64encode
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from harness import wait_for

PASSWORD = "only-for-this-test"
SETTINGS = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 2
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
MODE = file
"""


class Gitea:
    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.folder = home.at("gitea")
        user = home.sh("id -un").out.strip()
        self.folder.write(
            {
                "app.ini": f"I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true{SETTINGS}".format(
                    user=user, folder=self.folder.path, port=port
                )
            }
        )
        self.folder.env = home.env | {"USER": user, "GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT": "true"}
        self.folder.sh("gitea -c $PWD/app.ini migrate")
        self.start()

    def start(self):
        self.process = self.folder.launch(["sh", "-c", "exec gitea -c $PWD/app.ini web > out 2>&1"])
        wait_for(self._answers)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return urlopen(f"{self.url}/api/v1/version").status == 200
        except URLError:
            return False

    def add_user(self, name):
        """Returns a token."""
        create = f"admin user create --username {name} --password {PASSWORD} --email {name}@example.com"
        self.folder.sh(f"gitea -c $PWD/app.ini {create} --must-change-password=false")
        scopes = ["write:repository", "write:issue", "read:user"]
        return self.ask(name, "POST", f"users/{name}/tokens", name="test", scopes=scopes)["sha1"]

    def ask(self, user, method, path, /, **body):
        login = b64encode(f"{user}:{PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        request = Request(
            f"{self.url}/api/v1/{path}", json.dumps(body).encode() if body else None, headers, method=method
        )
        return json.loads(urlopen(request).read() or "null")

    def merge(self, user, project, number, how):
        """It refuses while it is still working out whether the pull request can be merged."""

        def has_merged():
            try:
                self.ask(user, "POST", f"repos/{project}/pulls/{number}/merge", Do=how, delete_branch_after_merge=True)
            except HTTPError as error:
                assert error.code == 405
                return False
            return True

        wait_for(has_merged)
