from pathlib import Path


def prepare() -> str:
    # No flag sets a size: they are all in this file of settings. The script makes its own data.
    with Path("megatron_config.py").open("a") as settings:
        settings.write("\nconfig.update(n_vocab=128, n_ctx=16)\n")
        settings.write("config['megatron_params_1'].update(n_head=2, n_embd=32, n_layer=2)\n")
    return "python main.py"
