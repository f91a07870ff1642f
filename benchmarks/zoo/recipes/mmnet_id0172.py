from benchmarks.zoo import data

PACKAGES = ["deprecation", "humanfriendly", "overload"]


def prepare() -> str:
    data.images("data/train/image/{}.jpg", 4, 80, 80, 3)
    data.images("data/train/mask/{}.jpg", 4, 80, 80)
    losses = " ".join(f"--lambda_{name}_loss 1" for name in ("alpha", "comp", "grad", "kd", "aux"))
    return (
        "python train.py --num_classes 2 --task_type matting --output_name output/score"
        " --output_type prob --width 64 --height 64 --train_dir out --batch_size 2"
        " --dataset_path data --dataset_split_name train --learning_rate 1e-4"
        " --preprocess_method preprocess_normalize --no-use_fused_batchnorm"
        " --augmentation_method resize_random_scale_crop_flip_rotate --buffer_size 4"
        " --prefetch_factor 1 --step_save_checkpoint 2 --max_step_from_restore 3"
        f" {losses} MMNetModel --width_multiplier 0.5 --weight_decay 4e-7"
    )
