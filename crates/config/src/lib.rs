//! Reads warpline.toml and Hadoop's XML files.
