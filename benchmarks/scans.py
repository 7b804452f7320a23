"""Association scans: their data, fastreg's side, and the peers that can run one."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .jobs import MISSING_CODE, Call

BLOCK = 64  # candidates that NumPy converts at a time, so that they stay in cache


def fastreg(job, s):
    import fastreg as fr

    na = MISSING_CODE if job.data.quirk == "gaps" else None
    scan = partial(
        fr.batch.scan, s.X, s.y, candidates=s.G, model=job.model, na=na, threads=job.threads or None
    )
    yield Call("", scan, lambda result: (result.params, result.bse))


def residualised(job, s):
    """Project the covariates out of each block of candidates, by the theorem of Frisch, Waugh and Lovell."""

    def run(block):
        Q = np.linalg.qr(s.X1)[0]
        e = s.y - Q @ (Q.T @ s.y)
        basis, (n, m) = np.c_[Q, e], s.G.shape
        left, cross = np.empty(m), np.empty(m)
        for j in range(0, m, block):
            g = s.G[:, j : j + block].astype(float)
            products = basis.T @ g
            left[j : j + block] = np.einsum("ij,ij->j", g, g) - (products[:-1] ** 2).sum(axis=0)
            cross[j : j + block] = products[-1]
        slopes = cross / left
        return slopes, np.sqrt((e @ e - slopes * cross) / (n - Q.shape[1] - 1) / left)

    for block in BLOCK // 4, BLOCK, 4 * BLOCK:
        yield Call(f"residualise, {block} at a time", partial(run, block))


def plink2(job, s):
    """The whole process is timed, on files that are written beforehand and so lie in the page cache."""
    folder = tempfile.TemporaryDirectory()
    stem, binary = Path(folder.name, "study"), job.model == "logit"
    _write_plink(stem, s, binary)
    command = ["plink2", "--bfile", stem, "--covar", f"{stem}.cov", "--out", stem, "--memory", "2000"]
    command += ["--threads", str(len(os.sched_getaffinity(0))), "--glm", "hide-covar", "omit-ref"]
    command += ["cols=beta,se", *["no-firth"] * binary]

    def read(_, keep=folder):
        (path,) = Path(keep.name).glob("*.glm.*")
        header = path.read_text().split("\n", 1)[0].split()
        return np.loadtxt(path, skiprows=1, usecols=[header.index("BETA"), header.index("SE")]).T

    yield Call("--glm", partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL), read)


def _write_plink(stem, s, binary):
    n, m = s.G.shape
    # Two bits for each count of the first allele, four people to a byte.
    bits = np.zeros(256, np.uint8)
    bits[[0, 1, 2, MISSING_CODE]] = 3, 2, 0, 1
    with open(f"{stem}.bed", "wb") as bed:
        bed.write(bytes([0x6C, 0x1B, 1]))
        for g in s.G.T:
            four = np.pad(bits[g], (0, -n % 4)).reshape(-1, 4).T
            bed.write((four[0] | four[1] << 2 | four[2] << 4 | four[3] << 6).tobytes())
    Path(f"{stem}.bim").write_text("".join(f"1 v{j} 0 {j + 1} A G\n" for j in range(m)))
    people = np.arange(1, n + 1)
    np.savetxt(f"{stem}.fam", np.c_[people, people, np.zeros((n, 3)), s.y + binary], "%.12g")
    np.savetxt(f"{stem}.cov", np.c_[people, people, s.X], "%.12g")
