mod faults;
mod stories;
mod world;
mod zookeeper;
