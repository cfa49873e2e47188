"""A private authority and certificates that it has signed."""

import ssl
import subprocess


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.file = self._make("authority", "Test authority")["cert"]
        self.localhost = self.issue("localhost", "DNS:localhost,IP:127.0.0.1")

    def _make(self, name, subject, *options):
        files = {"cert": str(self.folder / f"{name}.pem"), "key": str(self.folder / f"{name}.key")}
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2",
             "-subj", f"/CN={subject}", "-out", files["cert"], "-keyout", files["key"], *options],
            check=True, capture_output=True,
        )
        return files

    def issue(self, name, alternative_names=None, subject="test"):
        names = ["-addext", f"subjectAltName={alternative_names}"] if alternative_names else []
        return self._make(
            name, subject, "-CA", self.file, "-CAkey", self.folder / "authority.key",
            "-addext", "basicConstraints=CA:FALSE", *names,
        )

    def server(self, files=None):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.file)
        context.load_cert_chain(*(files or self.localhost).values())
        return context

    def client(self):
        return ssl.create_default_context(cafile=self.file)
