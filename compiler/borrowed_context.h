#pragma once

#include <mutex>

#include "compiler/common/passes.h"
#include "compiler/program/program.h"

namespace tpusim::compiler {

/// Making a context takes longer than parsing a kernel does, so one is kept between compilations.
/// It never frees what it has interned, and so is replaced now and then.
class BorrowedContext {
 public:
  explicit BorrowedContext(size_t input_bytes) {
    {
      const std::scoped_lock lock(spare().mutex);
      context_ = std::move(spare().context);
      wear_ = context_ ? spare().wear : 0;
    }
    constexpr size_t kLeastWear = 64 << 10;
    wear_ += std::max(input_bytes, kLeastWear);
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
  /// An exception may have passed through MLIR, which does not clean up after one.
  ~BorrowedContext() {
    constexpr size_t kMostWear = 4 << 20;
    if (std::uncaught_exceptions() > 0 || wear_ > kMostWear) return;
    const std::scoped_lock lock(spare().mutex);
    spare().context.swap(context_);
    spare().wear = wear_;
  }

  mlir::MLIRContext* get() const { return context_.get(); }

 private:
  struct Spare {
    std::mutex mutex;
    std::unique_ptr<mlir::MLIRContext> context;
    size_t wear = 0;
  };
  /// Never destroyed, as MLIR's own globals may go first.
  static Spare& spare() {
    static auto* const instance = new Spare;
    return *instance;
  }

  std::unique_ptr<mlir::MLIRContext> context_;
  size_t wear_ = 0;
};

}  // namespace tpusim::compiler
