# The runtime and runner.c for AArch64, if there is a cross compiler. See exchange.h.
find_program(AARCH64_CC aarch64-linux-gnu-gcc)
find_path(XXHASH_FOLDER xxhash.h)

# Built for this machine too, which lets the linters see it.
add_executable(runner EXCLUDE_FROM_ALL runner.c)
target_link_libraries(runner PRIVATE dimguard_testing)

if(AARCH64_CC)
  file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/base/*.h ${PROJECT_SOURCE_DIR}/runtime/*.h)
  set(sources ${runtime_sources} ${CMAKE_CURRENT_SOURCE_DIR}/exchange.c
              ${CMAKE_CURRENT_SOURCE_DIR}/runner.c)
  add_custom_command(
    OUTPUT runner_aarch64
    COMMAND ${AARCH64_CC} -std=c11 -D_GNU_SOURCE -Wall -Werror -I ${PROJECT_SOURCE_DIR}
            -I ${PROJECT_SOURCE_DIR}/include -idirafter ${XXHASH_FOLDER} ${sources} -lm
            -o runner_aarch64
    DEPENDS ${sources} ${headers} exchange.h)
  add_custom_target(cross_runner DEPENDS runner_aarch64)
endif()
