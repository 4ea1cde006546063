import numpy as np
import pytest
import serin
from support import MODELS, ROOT, SEVEN, load

PHOTO = MODELS / "seven.png"
PAPER = (255 - 255 * SEVEN).astype(np.uint8)


def pipeline(signature="default", **options):
    return serin.Pipeline(load("bundle"), signature=signature, **options)


def assert_is_the_seven(answer):
    """Every API holds the bundle to these figures."""
    assert [finding.label for finding in answer.findings] == ["seven", "three", "one"]
    assert (answer.findings[0].index, answer.findings[0].bounds) == (7, None)
    assert answer.findings[0].score == pytest.approx(0.993989, abs=1e-5)


def test_a_bundle_reads_a_photo_in_every_form():
    digits = pipeline()
    with pytest.raises(serin.InvalidValueError, match="input 'image'"):
        digits.run("no picture")
    with pytest.raises(serin.TypeMismatchError, match="got int"):
        digits.run(7)
    with pytest.raises(serin.IoError, match="absent"):
        digits.run(MODELS / "absent")
    for item in PHOTO, PHOTO.read_bytes(), memoryview(PHOTO.read_bytes()), {"image": PHOTO}:
        assert_is_the_seven(digits.run(item))
    assert "pixels" in digits.signatures
    assert digits.description["inputs"][0]["resize"] == "letterbox"


def test_a_chain_gives_points_turned_boxes_and_masks():
    stick, wood = serin.Pipeline(load("chain")).run(PHOTO).findings
    assert (stick.keypoint_depths, stick.keypoint_scores) == ([8, -8], [0.75, 0.5])
    assert (stick.keypoint_names, stick.skeleton, stick.world_keypoints[1][2]) == (["tail", "head"], [(0, 1)], 3)
    assert (stick.parent, stick.mask, stick.turned_box, wood.label, wood.parent) == (None, None, None, "oak", 0)
    (box,) = serin.Pipeline(load("chain"), signature="boxes").run(PHOTO).findings
    assert box.turned_box == serin.TurnedBox((32, 32), (32, 16), 0.5)
    assert box.mask == serin.InstanceMask(np.ones((2, 4), np.uint8), (16, 24, 48, 40))


def test_frames_are_read_with_their_strides_and_rotation():
    pixels = pipeline("pixels")
    upright = pixels.run(np.dstack([PAPER] * 3)).findings[0]
    assert upright.label == "seven"
    luma = serin.Plane(np.pad(np.rot90(PAPER), ((0, 0), (0, 2))), row_stride=10)
    chroma = serin.Plane(bytes([128] * 32))
    turned = serin.Frame("nv21", 8, 8, [luma, chroma], rotation=90, color="bt601_full")
    assert pixels.run(turned).findings[0].score == pytest.approx(upright.score, abs=1e-5)

    others = pipeline("others").run(serin.Frame("gray", 8, 8, [serin.Plane(PAPER)], crop=(1, 2, 5, 6), mirrored=True))
    assert others.findings[0].bounds == (1, 2, 5, 6)
    assert any(tensor.size == 10 for tensor in others.tensors.values())
    with pytest.raises(serin.SizeMismatchError, match="plane 1"):
        pixels.run(serin.Frame("nv21", 8, 8, [serin.Plane(PAPER)]))
    with pytest.raises(serin.InvalidArgumentError, match='no pixel format "cmyk"'):
        pixels.run(serin.Frame("cmyk", 8, 8, [serin.Plane(PAPER)]))
    with pytest.raises(serin.TypeMismatchError, match="uint8"):
        pixels.run(serin.Frame("gray", 8, 8, [serin.Plane(SEVEN)]))


def test_sound_is_pushed_in_chunks():
    sound = pipeline("sound")
    samples = np.tile(SEVEN.ravel(), 2)[:-9]
    whole = sound.run(serin.Audio(samples, 8000))
    answers = [sound.push_sound(serin.Audio(chunk, 8000)) for chunk in np.split(samples, [0, 50, 64, 100])]
    assert [len(answer.findings) > 0 for answer in answers] == [False, False, True, True, False]
    with pytest.raises(serin.TypeMismatchError, match="Audio"):
        sound.push_sound(samples)
    answers.append(sound.finish_sound())
    assert [finding for answer in answers for finding in answer.findings] == list(whole.findings)


def test_sound_and_text_are_inputs():
    sound = pipeline("sound")
    heard = sound.run(serin.Audio(SEVEN.ravel().astype(np.float64), 8000)).findings[0]
    assert (heard.label, heard.seconds) == ("seven", pytest.approx((0, 0.008)))
    assert len(sound.run(serin.Audio(np.zeros((96, 2), np.int16), 8000)).findings) == 6
    with pytest.raises(serin.TypeMismatchError, match="int32"):
        sound.run(serin.Audio(np.zeros(64, np.int32), 8000))
    assert pipeline("words").run("two seven").tensors["text"].ravel().tolist() == [2, 7, 0]


def test_a_batch_runs_the_apps_stages_and_names_a_bad_item():
    stages = []

    def own(stage):
        stages.append(stage)
        assert stage.parameters == {"note": "kept"}
        if stage.feature is not None:
            assert stage.arguments == {"step": 1}
            file = stage.tensors()["image"]
            if not file.item():
                raise OSError("refused")
            stage.clear()
            stage.set_tensor("image", file)
        stage.run_default()

    digits = pipeline("own", stages={"own": own}, threads=3)
    answers = digits.run_batch([PHOTO] * 20)
    assert len(answers) == 20
    for answer in answers:
        assert_is_the_seven(answer)
    with pytest.raises(serin.CallbackError, match="item 1: input 'image': stage 'own': OSError: refused"):
        digits.run_batch([PHOTO, b""])
    failure, answer = digits.run_batch([b"", PHOTO], return_errors=True)
    assert isinstance(failure, serin.CallbackError)
    assert_is_the_seven(answer)
    with pytest.raises(serin.NotReadyError, match="only in the call"):
        stages[-1].run_default()


def test_a_run_is_cancelled_and_refuses_a_second_caller():
    def own(stage):
        with pytest.raises(serin.BusyError):
            digits.reset_state()
        digits.cancel()
        stage.run_default()

    digits = pipeline("own", stages={"own": own})
    with pytest.raises(serin.CancelledError):
        digits.run(PHOTO)


def test_descriptions_add_up_and_export_as_a_bundle(tmp_path):
    descriptions = [ROOT / "examples/digits/pipeline.json", {"outputs": {"top_k": np.int64(1)}}]
    serin.Pipeline.export(load("digits"), *descriptions, to=tmp_path / "bundle.tflite")
    bundled = serin.Pipeline(serin.Model.from_file(tmp_path / "bundle.tflite"))
    for digits in bundled, serin.Pipeline(load("digits"), *descriptions):
        assert [finding.label for finding in digits.run(PHOTO).findings] == ["seven"]
