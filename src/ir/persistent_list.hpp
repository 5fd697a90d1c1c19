#pragma once

#include <cstddef>
#include <memory>
#include <random>
#include <utility>
#include <vector>

namespace onnxfit {

/// An immutable list whose versions share their items. A copy takes constant time, and a look-up, an insertion or an
/// erasure logarithmic time and memory, so that each link of a chain of n edits can have the whole list.
/// It is a treap ordered by position.
template <class T>
class PersistentList {
 public:
  PersistentList() = default;
  PersistentList(std::vector<T> items) {
    for (T& item : items) root_ = joined(root_, leaf(std::move(item)));
  }

  size_t size() const { return size_of(root_); }
  bool empty() const { return root_ == nullptr; }

  const T& operator[](size_t position) const {
    for (const Branch* branch = root_.get();;) {
      const size_t before = size_of(branch->left);
      if (position == before) return *branch->item;
      branch = position < before ? branch->left.get() : branch->right.get();
      if (position > before) position -= before + 1;
    }
  }

  std::vector<T> items() const {
    std::vector<T> all;
    all.reserve(size());
    for (size_t position = 0; position < size(); ++position) all.push_back((*this)[position]);
    return all;
  }

  PersistentList with(size_t position, T item) const {
    const auto [before, after] = cut(root_, position);
    return PersistentList(joined(joined(before, leaf(std::move(item))), after));
  }

  PersistentList without(size_t position) const {
    const auto [before, rest] = cut(root_, position);
    return PersistentList(joined(before, cut(rest, 1).second));
  }

 private:
  struct Branch;
  using Tree = std::shared_ptr<const Branch>;
  struct Branch {
    std::shared_ptr<const T> item;
    size_t priority, size;
    Tree left, right;
  };

  explicit PersistentList(Tree root) : root_(std::move(root)) {}

  static size_t size_of(const Tree& tree) { return tree ? tree->size : 0; }

  static Tree leaf(T item) {
    thread_local std::minstd_rand priorities;
    return std::make_shared<const Branch>(std::make_shared<const T>(std::move(item)), priorities(), 1);
  }

  static Tree regrown(const Tree& top, const Tree& left, const Tree& right) {
    return std::make_shared<const Branch>(top->item, top->priority, size_of(left) + 1 + size_of(right), left, right);
  }

  static Tree joined(const Tree& front, const Tree& back) {
    if (!front || !back) return front ? front : back;
    return front->priority > back->priority ? regrown(front, front->left, joined(front->right, back))
                                            : regrown(back, joined(front, back->left), back->right);
  }

  /// The first `count` items, and the rest.
  static std::pair<Tree, Tree> cut(const Tree& tree, size_t count) {
    if (count == 0) return {nullptr, tree};
    if (count >= size_of(tree)) return {tree, nullptr};
    if (count <= size_of(tree->left)) {
      const auto [front, back] = cut(tree->left, count);
      return {front, regrown(tree, back, tree->right)};
    }
    const auto [front, back] = cut(tree->right, count - size_of(tree->left) - 1);
    return {regrown(tree, tree->left, front), back};
  }

  Tree root_;
};

}  // namespace onnxfit
