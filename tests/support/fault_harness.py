"""A one-worker service with fault injection, and concurrent requests to it."""

from concurrent.futures import ThreadPoolExecutor

from support import fault_injection
from support.fault_injection import SLOW_SEED
from support.processes import ASYNC_HEADERS, RedisServer, Service, wait_until


class FaultHarness:
    def __init__(self, directory, broker_type, **settings):
        self.directory = directory
        self.redis = None
        if broker_type == "redis":
            self.redis = RedisServer(directory)
            settings["redis_url"] = self.redis.url
        options = fault_injection.get_launch_options(directory)
        self.service = Service(directory, workers=1, **options, **settings)
        self.http = self.service.wait_until_ready().http
        self._executor = ThreadPoolExecutor(16)

    def count_runs(self, seed):
        return fault_injection.count_runs(self.directory, seed)

    def count_restarts(self):
        return self.service.get_metric("extswap_worker_restarts_total")

    def send_request(self, seed, **options):
        """Return a future for the response to a synchronous /generate."""
        return self._executor.submit(self.http.post, "/generate", json={"seed": seed}, **options)

    def submit_job(self, **body):
        """Return the URL of an asynchronous /generate job."""
        return self.http.post("/generate", json=body, headers=ASYNC_HEADERS).headers["location"]

    def occupy_worker(self):
        """Block both consumer threads for 2 s, so that later requests are queued and batched."""
        futures = []
        for _ in range(2):
            run_count = self.count_runs(SLOW_SEED)
            futures.append(self.send_request(SLOW_SEED))
            wait_until(lambda run_count=run_count: self.count_runs(SLOW_SEED) > run_count)
        return futures

    def close(self):
        self.service.close()
        if self.redis:
            self.redis.stop()


def get_outcomes(futures):
    """Return the seed of each successful response, or the code of its error."""
    responses = [future.result() for future in futures]
    return [
        int(response.headers["x-seed"]) if response.is_success else response.json()["code"]
        for response in responses
    ]
