import torch

from extswap_training.discriminators.crops import extract_crops, get_crop_centers


def test_crops_are_exact_windows_on_mouth_and_eye_inside_the_image():
    images, points = torch.randn(20, 3, 64, 64), torch.rand(20, 1, 3).repeat(1, 79, 1)
    points[:, 48:68, 1] = 0.75
    centers = get_crop_centers(points, torch.rand(20, 3, 2))
    torch.testing.assert_close(centers[:, :2], points[:, [48, 36], :2], atol=0.0151, rtol=0)
    all_crops = extract_crops(images, centers).unflatten(0, (20, 3))
    all_corners = (64 * centers - 8).clamp(0, 48).round().long().tolist()
    for image, crops, corners in zip(images, all_crops, all_corners, strict=True):
        expected = torch.stack([image[:, y : y + 16, x : x + 16] for x, y in corners])
        torch.testing.assert_close(crops, expected, atol=1e-4, rtol=0)
