"""SCNet (Tong et al., 2024): a U-Net that compresses high frequencies hardest, around a dual-path core."""
