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

# For bochs/run: a static runner, and the ROM that starts it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(runner_static EXCLUDE_FROM_ALL runner.c exchange.c)
  target_link_libraries(runner_static PRIVATE dimguard_runtime_objects)
  target_link_options(runner_static PRIVATE -static -s)

  add_library(rom_system OBJECT EXCLUDE_FROM_ALL bochs/system.c)
  target_include_directories(rom_system PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(rom_system PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  # A system call must leave the vector registers as they were.
  target_compile_options(rom_system PRIVATE -mgeneral-regs-only -ffreestanding -fno-pic
                                            -fno-stack-protector)
  add_custom_command(
    OUTPUT rom
    COMMAND ${CMAKE_C_COMPILER} -I ${PROJECT_SOURCE_DIR} -nostdlib -static -Wl,--build-id=none
            -T ${CMAKE_CURRENT_SOURCE_DIR}/bochs/rom.ld ${CMAKE_CURRENT_SOURCE_DIR}/bochs/boot.S
            $<TARGET_OBJECTS:rom_system> -o rom
    DEPENDS rom_system $<TARGET_OBJECTS:rom_system> bochs/boot.S bochs/machine.h bochs/rom.ld)
  add_custom_target(bochs_runner DEPENDS runner_static rom)
endif()
