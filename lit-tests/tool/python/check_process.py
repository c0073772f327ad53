"""What happens to the whole process: forks, signals, its end, and libraries that do not match."""

import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import kinds

PRELUDE = """
import multiprocessing, os, signal, threading, time
import kinds, numpy as np
"""


class Process(unittest.TestCase):
    def prints(self, expected: str, script: str, prelude: str = PRELUDE, folder: str | None = None) -> None:
        command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False, cwd=folder)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.assertRegex(done.stdout, expected)

    def test_a_forked_process_calls_afresh(self) -> None:
        script = """
            import warnings; warnings.simplefilter("ignore", DeprecationWarning)
            plan, result = kinds.Plan("opencl"), kinds.transpose(np.ones((300, 300), np.float32))
            state = plan.zeros((), np.uint64)
            plan.submit(kinds.churn, 10**7, state)
            def child(_):
                global result, state
                errors = []
                for use in (state.read, plan.wait, lambda: kinds.Plan("opencl")):
                    try: use()
                    except kinds.Error as error: errors.append("fork" in str(error))
                total = kinds.Plan().submit(kinds.transpose, kinds.transpose(result)).read().sum()
                del result, state
                plan.close()
                return errors, int(total)
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(pool.apply(child, [0]), pool.apply(kinds.pick, ([1, 2], 1)), state.item() != 0)
        """
        self.prints(r"^\(\[True, True, True\], 90000\) 2.0 True", script)

    def test_exit_waits_for_submitted_calls(self) -> None:
        script = """
            plans = [kinds.Plan("opencl"), kinds.default_plan()]
            for plan in plans:
                x = plan.zeros(1 << 16, np.float32)
                calls = [plan.submit(kinds.saxpy, 1.0, x, x) for _ in range(50)]
            lent, capsule = np.from_dlpack(plan.zeros(3, bool)), x.__dlpack__()
            last = plans[0].submit(kinds.churn, 10**7, plans[0].zeros((), np.uint64))
            print("end")
        """
        self.prints("^end", script)

    def test_ctrl_c_ends_a_wait_and_other_threads_run_during_a_call(self) -> None:
        script = """
            signal.signal(signal.SIGINT, signal.default_int_handler)
            plan = kinds.Plan("cpu")
            call = plan.submit(kinds.churn, 1 << 62, plan.zeros((), np.uint64))
            threading.Thread(target=kinds.Plan("cpu").call, args=(kinds.churn, 1 << 62, np.zeros((), np.uint64))).start()
            for wait in (call.wait, plan.wait):
                try:
                    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                    wait()
                except KeyboardInterrupt:
                    print(call.is_done(), end=" ", flush=True)
            os._exit(0)
        """
        self.prints("^False False", script)

    def test_the_module_works_in_a_package_and_refuses_another_library(self) -> None:
        script = """
            try:
                from package import kinds
                print(kinds.pick([3], 0))
            except ImportError as error:
                print(error)
        """
        with tempfile.TemporaryDirectory() as folder:
            package = shutil.copytree(Path(kinds.__file__).parent, Path(folder, "package"), ignore=self.caches)
            self.prints("^3.0", script, "", folder)
            for file, old, new, message in [
                ("kinds.py", '.so", 0x', '.so", 1 + 0x', "has other entry points"),
                ("_hetc_v1/native.py", "VERSION = ", "VERSION = 1000 + ", "has version"),
            ]:
                (package / file).write_text((package / file).read_text().replace(old, new))
                self.prints(f"libkinds.so {message}", script, "", folder)
            (package / "libkinds.so").unlink()
            self.prints("cannot load .*libkinds.so", script, "", folder)

    @staticmethod
    def caches(folder: str, names: list[str]) -> list[str]:
        return ["cache", "drivers"]
