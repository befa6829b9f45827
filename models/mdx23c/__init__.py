"""MDX23C, also called TFC-TDF U-Net v3."""
