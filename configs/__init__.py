"""The configs. The package ships this folder as `kfsod.configs`."""
