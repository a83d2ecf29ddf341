"""Serves the playground. Its content security policy forbids resources from other origins."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

PLAYGROUND_DIRECTORY = Path(__file__).parent / "playground"
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; media-src blob:; frame-ancestors 'none'"
)


def add_playground(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        headers = {"Content-Security-Policy": CONTENT_SECURITY_POLICY}
        return FileResponse(PLAYGROUND_DIRECTORY / "index.html", headers=headers)

    app.mount("/playground", StaticFiles(directory=PLAYGROUND_DIRECTORY))
