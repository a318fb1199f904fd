#pragma once

#include <mutex>

#include "compiler/common/passes.h"
#include "compiler/program/program.h"

namespace tpusim::compiler {

/// Lends an MLIR context to one compilation. Creating a context takes longer than parsing a kernel,
/// so one spare context is kept between compilations. A context never frees the attributes and
/// types that it has interned, so it is discarded after a few MiB of input.
class BorrowedContext {
 public:
  explicit BorrowedContext(size_t input_bytes) {
    {
      const std::scoped_lock lock(spare().mutex);
      context_ = std::move(spare().context);
      bytes_parsed_ = context_ ? spare().bytes_parsed : 0;
    }
    constexpr size_t kLeastBytesCounted = 64 << 10;
    bytes_parsed_ += std::max(input_bytes, kLeastBytesCounted);
    if (context_) return;
    mlir::DialectRegistry registry;
    registerDialects(registry);
    program::registerDialect(registry);
    context_ =
        std::make_unique<mlir::MLIRContext>(registry, mlir::MLIRContext::Threading::DISABLED);
    context_->allowUnregisteredDialects();
    context_->loadAllAvailableDialects();
  }
  BorrowedContext(const BorrowedContext&) = delete;
  BorrowedContext& operator=(const BorrowedContext&) = delete;
  /// Returns the context as the spare one, unless an exception is in flight. MLIR does not clean up
  /// after an exception, so that context could be inconsistent.
  ~BorrowedContext() {
    constexpr size_t kMostBytesParsed = 4 << 20;
    if (std::uncaught_exceptions() > 0 || bytes_parsed_ > kMostBytesParsed) return;
    const std::scoped_lock lock(spare().mutex);
    spare().context.swap(context_);
    spare().bytes_parsed = bytes_parsed_;
  }

  mlir::MLIRContext* get() const { return context_.get(); }

 private:
  struct Spare {
    std::mutex mutex;
    std::unique_ptr<mlir::MLIRContext> context;
    size_t bytes_parsed = 0;
  };
  /// Never destroyed, as MLIR's own globals may go first.
  static Spare& spare() {
    static auto* const instance = new Spare;
    return *instance;
  }

  std::unique_ptr<mlir::MLIRContext> context_;
  size_t bytes_parsed_ = 0;
};

}  // namespace tpusim::compiler
