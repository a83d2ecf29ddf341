"""`FaceSwapper` on several pairs over several frames."""

from dataclasses import replace

from extswap.images.decode import DecodedImage
from extswap.pipelines.compositors import FusionCompositor
from extswap.pipelines.latent_encoder import LatentEncoder
from extswap.pipelines.optimizer import LatentOptimizer, LatentVariables, OptimizationState
from extswap.pipelines.pairs import FacePair
from extswap.pipelines.swapper import FaceSwapper
from support.images import get_mean_difference, make_scene


def test_each_pair_in_two_frames_equals_its_single_pair_result(library, portraits):
    runner = library.runner
    analyzer, dependencies = runner.analyzer, (runner.components, runner.executor)
    swapper = FaceSwapper(
        *dependencies,
        LatentEncoder(*dependencies),
        LatentOptimizer(*dependencies),
        FusionCompositor(runner.components),
    )
    scenes = [
        make_scene((460, 256), (portraits[3], 256, 0, 0), (portraits[4], 180, 270, 40)),
        portraits[5],
    ]

    def align_faces(image):
        return analyzer.align_faces(analyzer.find_faces(DecodedImage(image)))

    def swap_pairs(pairs):
        frames = [DecodedImage(scene.copy()) for scene in scenes]
        ws, targets = swapper.predict_latents(pairs)
        (state,) = swapper.refine_latents(
            [OptimizationState(LatentVariables.create(ws, 0), targets)]
        )
        swapper.blend_faces(frames, state.targets, swapper.render_faces(state))
        return [frame.rgb for frame in frames]

    sources = analyzer.embed_identities([align_faces(portrait)[0] for portrait in portraits[:3]])
    targets = [(index, face) for index, scene in enumerate(scenes) for face in align_faces(scene)]
    pairs = [
        FacePair(source, face, analyzer.embed_identities([face])[0], frame_index, strength=1)
        for source, (frame_index, face) in zip(sources, targets, strict=True)
    ]
    batched = swap_pairs([pairs[0], pairs[2], pairs[1]])  # not in frame order
    for index, pair in enumerate(pairs):
        other_pair = replace(pair, source=sources[index - 1])
        actual, expected, other_source = (
            frames[pair.frame_index].crop(pair.target.detection.box)
            for frames in (batched, swap_pairs([pair]), swap_pairs([other_pair]))
        )
        assert get_mean_difference(actual, expected) < 0.1
        assert get_mean_difference(actual, other_source) > 1
