// A program as text. The listing is complete: it parses back to the same program.
//
//     tpusim-listing 2
//     kernel "scale" device:"v5e" vmem_limit:16777216 scheduled
//     buffer b0 "in0" hbm input f32[8,128] tiling:2x8 operand:0
//     site @1 "scale.py" 7 "arith.mulf"
//
//     L2: body
//         0  v0 = vld [b2 + 0 + 0] ss:1 sm:0xff               @2
//         1  v0 = vmul.f32 v0, 2.0                            @1
//          | s0 = sadd.s32 s0, 1                              @0 pipeline
//     end
//
// A number starts a bundle and `|` continues it. Each instruction ends with its site, and with its
// cause unless that is the kernel itself. `#` starts a comment.
#pragma once

#include <string>
#include <string_view>

#include "isa/program.h"

namespace tpusim::isa {

/// Such as "vmatmul.bf16.mxu2".
std::string mnemonicOf(const Instruction& instruction);

/// Such as "v0 = vmul.f32 v0, 2.0".
std::string printInstruction(const Program& program, const Instruction& instruction);
std::string printListing(const Program& program);

bool isListing(std::string_view text);
/// Checks the syntax alone; see `verify`. `path` is for messages.
Program parseListing(std::string_view text, std::string_view path);

constexpr std::string_view kListingMagic = "tpusim-listing";
constexpr int kListingVersion = 2;
/// The letter before the number of each kind of operand that has one.
constexpr std::string_view kOperandLetters = "mvs bL";

}  // namespace tpusim::isa
