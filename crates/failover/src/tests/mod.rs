mod faults;
mod mirror;
mod stories;
mod world;
mod zookeeper;
