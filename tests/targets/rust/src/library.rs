//! The loads of load.rs as a shared library. It takes the arguments of the program that calls it.

#[path = "load.rs"]
mod load;

#[no_mangle]
pub extern "C" fn run_library() {
    load::main();
}
