"""Small networks and bundles, and exporters to the checkpoint formats that we import."""

import io
import pickle
import re
import sys
from types import ModuleType
from unittest import mock

import torch

from extswap.bundles.store import save_bundle, write_manifest
from extswap.networks.generator import Generator, GeneratorConfig
from extswap.networks.recogniser import Recogniser, RecogniserConfig

GENERATOR_CONFIG = GeneratorConfig(32, 16, 16, mapping_layers=2, channel_base=256, channel_max=16)


def perturb_parameters(network):
    """Adds noise to every tensor, because initial values of 0 or 1 would hide conversion errors."""
    for name, tensor in network.requires_grad_(False).state_dict().items():
        if tensor.is_floating_point():
            tensor += 0.1 * (torch.rand_like if "var" in name else torch.randn_like)(tensor)
    return network.eval()


def make_generator(seed=0):
    torch.manual_seed(seed)
    return perturb_parameters(Generator(GENERATOR_CONFIG))


def make_recogniser(variant="ir_se"):
    return perturb_parameters(
        Recogniser(RecogniserConfig(variant, (16, 32, 48, 64), (2, 1, 11, 1), 24))
    )


def save_bundle_with_archive(directory, archive_name):
    """Saves a generator with an archived one, and returns the archived one's latent tag."""
    bundle, archive = (
        save_bundle(path, {"generator": make_generator(seed)}, name="", licence="")
        for seed, path in enumerate([directory, directory / archive_name])
    )
    bundle.manifest.archived_generators = [archive_name]
    write_manifest(directory, bundle.manifest)
    return archive.manifest.networks.fingerprint


def dump_torch_file(content, **options):
    file = io.BytesIO()
    torch.save(content, file, **options)
    return file.getvalue()


def _pickle_with_stub(content, stub, name):
    """Pickles `content` with `stub` under the dotted `name`, whose module is not installed."""
    stub.__module__, stub.__qualname__ = name.rsplit(".", 1)
    parts = stub.__module__.split(".")
    modules = {".".join(parts[: k + 1]): ModuleType("foreign") for k in range(len(parts))}
    setattr(modules[stub.__module__], stub.__qualname__, stub)
    with mock.patch.dict(sys.modules, modules):
        return pickle.dumps(content, 4)


def dump_nvidia_pickle(generator):
    def rebuild(record):
        raise AssertionError

    class Persistent:
        def __init__(self, module):
            self.module = module

        def __reduce__(self):
            state = {
                "_parameters": dict(self.module.named_parameters(recurse=False)),
                "_buffers": dict(self.module.named_buffers(recurse=False)),
                "_modules": {k: Persistent(child) for k, child in self.module.named_children()},
                "bias_gain": getattr(self.module, "bias_gain", None),
                "conv_clamp": getattr(self.module, "clamp", None),
            }
            return rebuild, ({"module_src": "raise SystemExit", "state": state},)

    name = "torch_utils.persistence._reconstruct_persistent_obj"
    return _pickle_with_stub({"G_ema": Persistent(generator), "augment_pipe": None}, rebuild, name)


def _iterate_layers(generator):
    """Yields (resolution, name, layer) for each convolution, in order."""
    for size, block in zip(
        generator.config.resolutions, generator.synthesis.children(), strict=True
    ):
        yield from ((size, name, layer) for name, layer in block.named_children())


def dump_tensorflow_pickle(generator):
    class Network:
        def __init__(self, variables, **state):
            arrays = [(name, value.detach().numpy()[()]) for name, value in variables.items()]
            defaults = {"version": 4, "variables": arrays, "components": {}, "static_kwargs": {}}
            self.__dict__ = defaults | state

    mapping, synthesis = {}, {"4x4/Const/const": generator.synthesis.b4.const[None]}
    for index, layer in enumerate(generator.mapping.children()):
        mapping |= {f"Dense{index}/weight": layer.weight.T, f"Dense{index}/bias": layer.bias}
    for size, name, layer in _iterate_layers(generator):
        tf_names = {"conv0": "Conv0_up", "conv1": "Conv1" if size > 4 else "Conv", "torgb": "ToRGB"}
        scope, kernel = f"{size}x{size}/{tf_names[name]}", layer.weight.permute(2, 3, 1, 0)
        synthesis[f"{scope}/weight"] = kernel.flip(0, 1) if name == "conv0" else kernel
        synthesis[f"{scope}/bias"] = layer.bias
        synthesis[f"{scope}/mod_weight"] = layer.affine.weight.T
        synthesis[f"{scope}/mod_bias"] = layer.affine.bias - 1
        if name != "torgb":
            index = sum(key.startswith("noise") for key in synthesis)
            synthesis[f"noise{index}"] = layer.noise_const[None, None]
            synthesis[f"{scope}/noise_strength"] = layer.noise_strength
    config = generator.config
    sizes = {
        "resolution": config.resolution,
        "mapping_layers": config.mapping_layers,
        "fmap_base": config.channel_base // 2,
        "fmap_max": config.channel_max,
        "conv_clamp": config.conv_clamp,
    }
    parts = {"mapping": Network(mapping), "synthesis": Network(synthesis)}
    variables = {"lod": torch.zeros([]), "dlatent_avg": generator.mapping.w_avg}
    ema_network = Network(variables, components=parts, static_kwargs=sizes)
    return _pickle_with_stub((None, None, ema_network), Network, "dnnlib.tflib.network.Network")


def export_rosinality_weights(generator):
    state = {"input.input": generator.synthesis.b4.const[None]}
    for index, layer in enumerate(generator.mapping.children(), start=1):
        state |= {f"style.{index}.weight": layer.weight, f"style.{index}.bias": layer.bias}
    convs = [layer for _, name, layer in _iterate_layers(generator) if name != "torgb"]
    rgb_layers = [layer for _, name, layer in _iterate_layers(generator) if name == "torgb"]
    for kind, layers in [("conv", convs), ("to_rgb", rgb_layers)]:
        for index, layer in enumerate(layers):
            prefix = f"{kind}s.{index - 1}" if index else f"{kind}1"
            state[f"{prefix}.conv.weight"] = layer.weight[None]
            state[f"{prefix}.conv.modulation.weight"] = layer.affine.weight
            state[f"{prefix}.conv.modulation.bias"] = layer.affine.bias
            if kind == "conv":
                state[f"{prefix}.activate.bias"] = layer.bias
                state[f"{prefix}.noise.weight"] = layer.noise_strength[None]
                state[f"noises.noise_{index}"] = layer.noise_const[None, None]
            else:
                state[f"{prefix}.bias"] = layer.bias[None, :, None, None]
    return state | {"convs.0.conv.blur.kernel": torch.ones(4, 4)}


def _rename_keys(network, rules):
    state = network.state_dict()
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def export_face_transformer_weights(encoder):
    """The values are not rescaled, so the exported model equals `encoder` on inputs in 0..255."""
    state = _rename_keys(
        encoder,
        [
            (r"^norm", "mlp_head.0"),
            (r"\.norm", ".0.fn.norm"),
            (r"\.qkv", ".0.fn.fn.to_qkv"),
            (r"\.out", ".0.fn.fn.to_out.0"),
            (r"\.mlp\.0", ".1.fn.norm"),
            (r"\.mlp\.1", ".1.fn.fn.net.0"),
            (r"\.mlp\.3", ".1.fn.fn.net.3"),
            ("^blocks", "transformer.layers"),
            ("^position", "pos_embedding"),
            ("^class_tokens", "cls_token"),
            ("^embed", "patch_to_embedding"),
        ],
    )
    kernel, tiled = encoder.embed.weight, encoder.config.patch == encoder.config.stride
    kernel = kernel.permute(0, 2, 3, 1) if tiled else kernel
    return state | {"patch_to_embedding.weight": kernel.flatten(1), "loss.weight": torch.ones(9, 9)}


def export_arcface_weights(network):
    if network.config.variant == "ir_se":
        rules = [("^stem", "input_layer"), ("^units", "body"), ("residual", "res_layer")]
        rules += [("shortcut", "shortcut_layer"), ("head.3", "head.4"), ("head.2", "head.3")]
        return _rename_keys(network, [*rules, ("^head", "output_layer")])
    depths = enumerate(network.config.depths, start=1)
    units = [f"layer{stage}.{unit}." for stage, depth in depths for unit in range(depth)]
    rules = [(rf"^units\.{index}\.", name) for index, name in enumerate(units)]
    for prefix, layer_names in [
        ("residual", ["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"]),
        ("stem", ["conv1", "bn1", "prelu"]),
        ("head", ["bn2", "", "fc", "features"]),
    ]:
        rules += [(rf"{prefix}\.{index}", name) for index, name in enumerate(layer_names)]
    return _rename_keys(network, [*rules, ("shortcut", "downsample")])
