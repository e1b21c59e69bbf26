"""Labels the corpus with third-party teacher models. Needs `mediapipe` and `openvino`, but not PyTorch."""
