"""Adapters that give the library, the HTTP API and the CLI one interface for tests."""

import base64
import json

from pydantic_core import to_jsonable_python
from typer.testing import CliRunner

from extswap import Latent
from extswap.cli import app
from extswap.errors import build_error
from extswap_training.cli import app as training_app


class LibraryInterface:
    def __init__(self, library):
        self.library = library

    def swap(self, source, target, **options):
        return self.library.swap(source, target, **options).data

    def generate(self, **options):
        return self.library.generate(**options).data

    def project(self, image, **options):
        projection = self.library.project(image, format="png", **options)
        return projection.latent, projection.reconstruction.data

    def morph(self, start, end, **options):
        return self.library.morph(start, end, **options).data

    def detect(self, image):
        return [json.loads(face.model_dump_json()) for face in self.library.detect(image)]


class HttpInterface:
    """Uploads have a wrong file name and content type, which the service must ignore."""

    def __init__(self, client):
        self.client = client

    def _post(self, route, files=None, **arguments):
        files = {name: ("photo.txt", data, "text/plain") for name, data in (files or {}).items()}
        response = self.client.post(route, files=files, **arguments)
        if response.is_error:
            problem = response.json()
            error = build_error(problem["code"], problem["detail"], problem["field"])
            assert response.status_code == problem["status"] == error.status
            assert response.headers["content-type"] == "application/problem+json"
            assert problem["request_id"] == response.headers["x-request-id"]
            raise error
        return response

    def swap(self, source, target, **options):
        return self._post("/swap", {"source": source, "target": target}, data=options).content

    def generate(self, **options):
        return self._post("/generate", json=to_jsonable_python(options)).content

    def project(self, image, **options):
        body = self._post("/project", {"image": image}, data=options | {"format": "png"}).json()
        return Latent(**body["latent"]), base64.b64decode(body["reconstruction"]["data"])

    def morph(self, start, end, **options):
        endpoints = {"start": start, "end": end}
        if files := {name: end for name, end in endpoints.items() if isinstance(end, bytes)}:
            others = {name: end for name, end in endpoints.items() if name not in files}
            return self._post("/morph", files, data=others | options).content
        return self._post("/morph", json=to_jsonable_python(endpoints | options)).content

    def detect(self, image):
        return self._post("/detect", {"image": image}).json()["faces"]


class CliInterface:
    def __init__(self, directory):
        self.directory = directory

    def _write_file(self, name, data):
        (self.directory / name).write_bytes(data)
        return self.directory / name

    def _run_command(self, *arguments, **options):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        result = CliRunner().invoke(app, [*map(str, arguments), *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def swap(self, source, target, format="jpeg", **options):
        output_path = self.directory / f"out.{format}"
        self._run_command(
            "swap",
            self._write_file("a", source),
            self._write_file("b", target),
            out=output_path,
            **options,
        )
        return output_path.read_bytes()

    def _to_argument(self, face):
        if isinstance(face, Latent):
            return self._write_file("latent.json", face.model_dump_json().encode())
        return self._write_file("photo", face) if isinstance(face, bytes) else face

    def generate(self, format="jpeg", latent=(), age=None, **options):
        output_path, latents = (
            self.directory / f"out.{format}",
            [latent] if isinstance(latent, Latent) else latent,
        )
        flags = [f"--latent={self._to_argument(face)}" for face in latents]
        self._run_command(
            "generate",
            *flags,
            *([f"--age={age[0]}-{age[1]}"] if age else []),
            out=output_path,
            **options,
        )
        return output_path.read_bytes()

    def project(self, image, **options):
        output_path, image_path = self.directory / "out.json", self.directory / "out.png"
        self._run_command(
            "project",
            self._to_argument(image),
            out=output_path,
            reconstruction=image_path,
            **options,
        )
        return Latent.model_validate_json(output_path.read_text()), image_path.read_bytes()

    def morph(self, start, end, format="webp", **options):
        output_path = self.directory / f"out.{format}"
        self._run_command(
            "morph", self._to_argument(start), self._to_argument(end), out=output_path, **options
        )
        return output_path.read_bytes()

    def detect(self, image):
        return json.loads(self._run_command("detect", self._write_file("a", image)))["faces"]


def run_training_command(*arguments):
    return CliRunner().invoke(training_app, list(map(str, arguments)), catch_exceptions=False)
