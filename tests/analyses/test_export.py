import pickle
from pathlib import Path

import pytest
import small_fits
import xarray as xr

import bayesobs as bo


@pytest.mark.parametrize("fit", [small_fits.study, small_fits.tones, small_fits.mode])
def test_a_loaded_result_is_the_same_and_leaves_its_file_free(fit, tmp_path):
    path = tmp_path / "fit.nc"
    bo.save(fit(), path)
    loaded = bo.load(path)
    loaded.to_netcdf(path)  # HDF5 refuses to overwrite a file that is still open.
    path.unlink()
    xr.testing.assert_identical(loaded, fit())
    assert bo.predict(loaded, draws=4).equals(bo.predict(fit(), draws=4))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupted(self, path, **_):
        Path(path).write_text("half")
        raise KeyboardInterrupt

    path = tmp_path / "fit.nc"
    bo.save(small_fits.mode(), path)
    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bo.save(small_fits.mode(), path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_swapped_arguments_are_refused(tmp_path):
    with pytest.raises(ValueError, match="a result and then a path"):
        bo.save(tmp_path / "fit.nc", small_fits.mode())


def test_other_files_get_a_message_that_names_the_cause(tmp_path):
    later = small_fits.mode().copy()
    later.attrs["bayesobs_format"] = 99
    bo.save(later, tmp_path / "later")
    (tmp_path / "cut").write_bytes((tmp_path / "later").read_bytes()[:5000])
    (tmp_path / "pickle").write_bytes(pickle.dumps([1]))
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "foreign", engine="h5netcdf")
    causes = {
        "later": "format 99",
        "cut": "damaged",
        "pickle": "not a netCDF file",
        "foreign": "not a bayesobs result",
        "absent": "no such file",
        "": "a folder",
    }
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            bo.load(tmp_path / name)
