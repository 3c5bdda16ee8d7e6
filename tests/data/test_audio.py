import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sounds import VOICES, tone, words, write

from sprat.data import read_audio
from sprat.data.audio import files
from sprat.data.tables.reading import spool


def noise(seconds, seed=0, rate=8000):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * rate))


def sides(clips, of):
    return [{of(clips.paths[k]) for k in side.indices} for side in clips.split()]


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "error"),
    [
        ("a.wav", "PCM_16", 8000, 1, 1e-4),
        ("a.WAV", "PCM_U8", 11025, 1, 0.02),
        ("a.wav", "PCM_24", 48000, 2, 1e-4),
        ("a.wav", "FLOAT", 44100, 6, 1e-4),
        ("ü 音.flac", "PCM_16", 4000, 2, 1e-3),
        ("a.ogg", "VORBIS", 44100, 2, 0.03),
        ("a.mp3", "MPEG_LAYER_III", 44100, 1, 0.03),
    ],
)
def test_each_format_gives_the_same_tone(name, subtype, rate, channels, error, tmp_path):
    sound = tone(0.5, rate)[:, None] * np.linspace(0.5, 1.5, channels) if channels > 1 else tone(0.5, rate)
    clip = read_audio(write(tmp_path / name, sound, rate, subtype), seconds=0.5, rate=8000)[0][0]
    assert clip.shape == (4000, 1) and clip.dtype == np.float32
    np.testing.assert_allclose(clip[400:-400, 0], tone(0.5, 8000)[400:-400], atol=error)


def test_a_long_mp3_is_whole_where_its_blocks_meet(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(files, "_BLOCK_VALUES", 5000)
    path = write(tmp_path / "a.mp3", noise(3, rate=16000), 16000, "MPEG_LAYER_III")
    np.testing.assert_allclose(np.hstack(list(files.blocks(path, 16000))), soundfile.read(path)[0], atol=1e-5)
    assert not capfd.readouterr().err


def test_tones_above_the_new_rate_are_removed(tmp_path):
    clips = read_audio(write(tmp_path / "a.wav", tone(1, 48000, 11000), 48000))
    assert clips.rate == 16000 and np.abs(clips[0][0][400:-400]).max() < 1e-3


def test_a_short_file_is_centred_and_a_longer_one_gives_its_loudest_stretch(tmp_path):
    write(tmp_path / "a/0.wav", np.full(400, 0.5))
    write(tmp_path / "b/0.wav", np.pad(np.full(400, 0.5), (900, 250)))
    (short, _), (long, _) = read_audio(tmp_path, seconds=0.1)
    assert np.flatnonzero(short).tolist() == list(range(200, 600))
    assert np.count_nonzero(long) == 400


def test_long_recordings_are_cut_on_disk_and_split_by_time(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 1 << 16)
    for seed, name in enumerate(["fan", "pump"]):
        write(tmp_path / f"{name}.wav", noise(40.5, seed), subtype="FLOAT")
    clips = read_audio(tmp_path)
    assert spool.mapping_of(x := clips.storage().fields[0].array)
    assert np.array_equal(x[40:].ravel(), noise(40, 1).astype(np.float32))
    train, test = (clips.origins.starts[side.indices] for side in clips.split())
    assert train.max() + 1 < test.min() and len(test) == 16


def test_clips_of_one_recording_stay_together(tmp_path):
    for k in range(10):
        write(tmp_path / f"{'ab'[k % 2]}/{k}.flac", noise(0.4, k))
    clips = read_audio(tmp_path, seconds=0.1)
    train, test = sides(clips, str)
    assert len(clips) == 40 and test and not train & test


def test_speakers_stay_together(tmp_path):
    clips = read_audio(words(tmp_path, 2))
    train, test = sides(clips, lambda path: path.split("_")[-2])
    assert clips.classes == ["down", "flat", "up"] and clips[0][0].shape == (2400, 1)
    assert len(test) == 1 and train == set(VOICES) - test


def test_hashed_speakers_are_told_from_takes_beside_long_noises(tmp_path):
    for speaker in range(20):
        for name in "yes", "no":
            for take in range(1 + speaker % 3):
                sound = noise(0.1, take) * 0.8**speaker
                write(tmp_path / f"{name}/{0xA3C59AC3 * (speaker + 1) % 2**32:08x}_nohash_{take}.wav", sound)
    write(tmp_path / "_background_noise_/doing_the_dishes.wav", noise(11))
    clips = read_audio(tmp_path)
    train, test = sides(clips, lambda path: path.split("_nohash")[0][-8:])
    assert train & test <= {"shes.wav"} and len(test) > 2
    again = read_audio(tmp_path, pattern=clips.schema["pattern"])
    assert again.classes == clips.classes and len(set(again.groups)) == len(set(clips.groups))


def test_a_table_gives_labels_and_recordings(tmp_path):
    rows = ["filename,fold,category,src_file"]
    for k in range(40):
        write(tmp_path / f"audio/{k:03}.wav", noise(0.1, k))
        rows.append(f"{k:03}.wav,{k // 8},{['dog', 'rain'][k // 2 % 2]},{k // 2}")
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/list.csv").write_text("\n".join(rows))
    clips = read_audio(tmp_path, label="category")
    train, test = sides(clips, lambda path: int(path[-7:-4]) // 2)
    assert clips.classes == ["dog", "rain"] and clips.class_labels()[:4].tolist() == [0, 0, 1, 1]
    assert test and not train & test


def test_folders_for_testing_are_held_out(tmp_path):
    for path in "test/a/1", "test/b/1", "train/a/1", "train/a/2", "train/b/1":
        write(tmp_path / f"{path}.wav", noise(0.1))
    assert [len(side) for side in read_audio(tmp_path).split()] == [3, 2]


def test_silent_clipped_and_cut_off_files_are_read_and_named(tmp_path):
    write(tmp_path / "a/silent.wav", np.zeros(800))
    write(tmp_path / "a/huge.wav", tone(0.1, 8000, level=30000), subtype="FLOAT")
    write(tmp_path / "b/loud.wav", tone(0.1, 8000, level=3).clip(-1, 1))
    cut = write(tmp_path / "b/cut.wav", np.full(800, 0.5))
    cut.write_bytes(cut.read_bytes()[:-801])
    clips = read_audio(tmp_path)
    np.testing.assert_allclose(clips[0][0][:, 0], tone(0.1, 8000, level=1), atol=1e-4)
    assert np.count_nonzero(clips[2][0]) == 399
    assert "silent.wav is silent" in repr(clips) and "cut.wav is cut off" in repr(clips)
    assert "loud.wav is clipped" in repr(clips)


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "mp3"])
def test_a_file_cut_anywhere_gives_its_start_or_an_error_with_its_name(ending, tmp_path):
    path = write(tmp_path / f"a.{ending}", tone(2, 8000) + 0.1 * noise(2))
    whole = path.read_bytes()
    for size in 0, 3, 30, 44, len(whole) // 2, len(whole) - 3:
        path.write_bytes(whole[:size])
        try:
            clip = read_audio(path, seconds=0.1)[0][0]
        except ValueError as error:
            assert path.name in str(error)
        else:
            assert clip.std() == pytest.approx(0.35, abs=0.05)


@pytest.mark.parametrize(
    ("sound", "options", "message"),
    [
        ([], {}, "holds no sound"),
        ([0.5], {"rate": 1000}, "holds no sound"),
        ([0, np.nan], {}, "NaN"),
        ([0, 3e38], {}, "huge"),
        ([0], {"seconds": 0}, "gives 0 readings"),
        ([0], {"seconds": 1e6}, "8,000,000,000 readings"),
        ([0], {"rate": -1}, "rate"),
        ([0], {"pattern": "{label}_{group}.wav"}, "does not fit"),
    ],
)
def test_bad_files_and_options_are_named(sound, options, message, tmp_path):
    write(tmp_path / "a.wav", np.array(sound, float), subtype="FLOAT")
    with pytest.raises(ValueError, match=message):
        read_audio(tmp_path, **options)


@pytest.mark.parametrize("seconds", [1, 5, 10])
def test_clips_of_one_length_are_read_whole(seconds, tmp_path):
    assert len(read_audio(write(tmp_path / "a.wav", noise(seconds)))[0][0]) == 8000 * seconds


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (1636, 0), (2**32 - 1, 2**32 - 1), (548, 512)])
def test_a_recorder_that_never_wrote_the_length_loses_nothing(riff, data, tmp_path):
    path = write(tmp_path / "a.wav", noise(0.1))
    wanted, whole = read_audio(path)[0][0], path.read_bytes()
    path.write_bytes(stale := struct.pack("<4sI32sI", whole, riff, whole[8:], data) + whole[44:])
    assert np.array_equal(read_audio(path)[0][0], wanted) and path.read_bytes() == stale


@pytest.mark.parametrize(("tag", "is_counted"), [(b"LIST", True), (b"LIST", False), (b"ID3\3", False)])
def test_tags_after_the_sound_are_no_sound(tag, is_counted, tmp_path):
    path = write(tmp_path / "a.wav", noise(0.1))
    wanted, whole = read_audio(path)[0][0], path.read_bytes() + struct.pack("<4sI900s", tag, 900, b"INFO")
    path.write_bytes(struct.pack("<4sI", whole, 1636 + 908 * is_counted) + whole[8:])
    assert np.array_equal(read_audio(path)[0][0], wanted)


@pytest.mark.parametrize("in_names", [False, True])
def test_speakers_stay_together_where_a_table_has_the_labels(in_names, tmp_path):
    rows, speakers = ["file,label" + ",speaker_id" * (not in_names)], {}
    for k, speaker in enumerate([*VOICES] * 8):
        name = f"{speaker}_" * in_names + f"{k}.wav"
        speakers[str(write(tmp_path / name, noise(0.1, k)))] = speaker
        rows.append(f"{name},{['left', 'right'][k % 2]}" + f",{speaker}" * (not in_names))
    (tmp_path / "meta.csv").write_text("\n".join(rows))
    train, test = sides(read_audio(tmp_path), speakers.get)
    assert len(test) == 1 and train == set(VOICES) - test


@pytest.mark.parametrize("drifts", [True, False])
def test_cuts_of_one_session_are_held_out_in_stretches(drifts, tmp_path):
    for k in range(60):
        level = 0.6 + 0.3 * np.sin(k / 5) * drifts
        write(tmp_path / f"{['fan', 'pump'][k // 30]}/{k % 30}.wav", level * noise(0.1, k))
    test = sides(read_audio(tmp_path), Path)[1]
    numbers = [int(path.stem) for path in test if path.parent.name == "fan"]
    assert len(numbers) == 6 and (np.ptp(numbers) == 5) == drifts


def test_lists_name_the_files_to_hold_out(tmp_path):
    for k in range(12):
        write(tmp_path / f"{['yes', 'no', 'noise'][k // 4]}/{k % 4}.wav", noise(0.1, k))
    (tmp_path / "validation_list.txt").write_text("yes/0.wav\nno/1.wav\nabsent/1.wav\n")
    (tmp_path / "testing_list.txt").write_text("yes\\1.wav\r\nno\\0.wav\r\n")
    clips = read_audio(tmp_path)
    val, test = (["/".join(Path(path).parts[-2:]) for path in clips.part(k).paths] for k in (1, 2))
    assert (val, test) == (["no/1.wav", "noise/2.wav", "yes/0.wav"], ["no/0.wav", "noise/3.wav", "yes/1.wav"])


def test_short_words_are_one_class_in_any_case(tmp_path):
    for k, path in enumerate(["train/No", "train/Up", "test/no", "test/up"]):
        write(tmp_path / path / "0.wav", noise(0.1, k))
    assert read_audio(tmp_path).class_labels().tolist() == [0, 1, 0, 1]


def test_a_recording_of_a_word_with_pauses_gives_a_clip_of_each(tmp_path):
    sound, middles = noise(16) / 1000, np.array([0.9, 3, 4.5, 7.05, 8.3, 12.6, 14.98])
    for first in (8000 * middles - 1200).astype(int):
        sound[first : first + 2400] += tone(0.3, 8000)
    write(tmp_path / "yes.wav", sound)
    write(tmp_path / "room.wav", noise(12) / 1000)
    clips = read_audio(tmp_path)
    assert np.bincount(clips.class_labels()).tolist() == [12, 7]
    np.testing.assert_allclose(clips.origins.starts[12:], middles - 0.5, atol=0.04)
    assert np.abs(clips[13][0][3000:5000]).max() > 0.49 > 100 * np.abs(clips[13][0][:2400]).max()
    assert len(read_audio(tmp_path / "yes.wav")) == 16
