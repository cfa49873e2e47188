add_executable(scheduler_bench scheduler_bench.cpp ../unit/simulation.cpp)
target_include_directories(scheduler_bench PRIVATE ../unit)
target_link_libraries(scheduler_bench PRIVATE pacing fmt::fmt)
