"""The published methods: the Viola-Jones face detector and the eye locators `edge_pca` and `vf_svm`."""
